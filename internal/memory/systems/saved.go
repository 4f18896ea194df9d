package systems

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/memory/memsys"
)

// builds returns [System.Builds].
func (r *recipe) builds(identity map[string]string) map[string]string {
	if r.kind.saves == "" {
		return nil
	}
	section := "systems." + r.kind.saves
	values := r.Pins(section, "systems.calls", "seed", "embedder.truncate", "policy.stop_token_ids")
	maps.DeleteFunc(values, func(key, _ string) bool {
		return slices.ContainsFunc(r.kind.queryOnly, func(own string) bool { return strings.HasPrefix(key+".", section+"."+own+".") })
	})
	maps.Copy(values, map[string]string{
		"system": r.kind.saves, "env.query_instruction": r.search.QueryInstruction,
		"policy.context_tokens": fmt.Sprint(r.policy.ContextTokens), "by chat": fmt.Sprint(r.policy.Chat != nil),
	})
	for name, value := range identity {
		if !slices.Contains([]string{"prompts", "answerer", "reranker", "web"}, name) { // those only answer
			values["uses "+name] = value
		}
	}
	return values
}

// forked goes on in a copy of a saved memory before a wrapper's own documents
// reach it, so that the file holds only what its caller put there.
type forked struct {
	memsys.Memory
	recipe  *recipe
	attempt memsys.Attempt
	copy    string // the path, once there is one
}

// Ingest forks after the first documents, while its caller still has the file to itself.
func (m *forked) Ingest(ctx context.Context, documents []memsys.Document) (memsys.Usage, error) {
	u, err := m.Memory.Ingest(ctx, documents)
	if err != nil || m.copy != "" {
		return u, err
	}
	a := m.attempt
	if m.copy, err = duplicate(a.Saved); err != nil {
		return u, err
	}
	a.Saved = m.copy
	own, err := m.recipe.kind.open(ctx, m.recipe.parts, a)
	if err != nil {
		return u, err
	}
	shared := m.Memory
	m.Memory = own
	_, err = own.Ingest(ctx, documents) // it has them, so this calls no model
	return u, errors.Join(err, shared.Close())
}

// Forget reaches the caller's file too, which must not keep what was forgotten,
// even if the copy could not be mended.
func (m *forked) Forget(ctx context.Context, sources ...memsys.Source) (memsys.Usage, error) {
	u, first := m.Memory.Forget(ctx, sources...)
	if m.copy == "" {
		return u, first
	}
	original, err := m.recipe.kind.open(context.WithoutCancel(ctx), m.recipe.parts, m.attempt)
	if err != nil {
		return u, errors.Join(first, err)
	}
	more, err := original.Forget(ctx, sources...)
	u.Add(more)
	return u, errors.Join(cmp.Or(first, err), original.Close())
}

func (m *forked) Close() error {
	err := m.Memory.Close()
	if m.copy != "" {
		err = errors.Join(err, os.Remove(m.copy))
	}
	return err
}

// duplicate copies a file to a name beside it that [atomicfile.IsPartial] knows,
// so that the folder's owner can clear away what a kill leaves.
func duplicate(path string) (string, error) {
	from, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer from.Close()
	to, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*.partial")
	if err != nil {
		return "", err
	}
	_, err = io.Copy(to, from)
	return to.Name(), errors.Join(err, to.Close())
}
