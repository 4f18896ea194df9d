package systems

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/factory"
	"github.com/memroll/memroll/internal/memory/memsys"
)

// forked goes on in a copy of a saved memory before a wrapper's own documents
// reach it, so that the file holds only what its caller put there.
type forked struct {
	factory.Memory
	system  *System
	attempt memsys.Attempt
	copy    string // the path, once there is one
}

// Ingest forks after the first documents, while its caller still has the file to itself.
func (m *forked) Ingest(ctx context.Context, documents []memsys.Document) error {
	err := m.Memory.Ingest(ctx, documents)
	if err != nil || m.copy != "" {
		return err
	}
	m.copy, err = duplicate(m.attempt.Saved)
	if err != nil {
		return err
	}
	a := m.attempt
	a.Saved = m.copy
	own, err := m.system.kind.Open(ctx, m.system.Parts, a)
	if err != nil {
		return err
	}
	shared := m.Memory
	m.Memory = own
	// The copy has the documents, so this calls no model, and their cost is counted already.
	uncounted, _ := ask.Meter(ctx)
	return errors.Join(own.Ingest(uncounted, documents), shared.Close())
}

// Forget reaches the caller's file too, which must not keep what was forgotten,
// even if the copy failed to forget.
func (m *forked) Forget(ctx context.Context, sources []memsys.Source) error {
	first := m.Memory.Forget(ctx, sources)
	if m.copy == "" {
		return first
	}
	original, err := m.system.kind.Open(context.WithoutCancel(ctx), m.system.Parts, m.attempt)
	if err != nil {
		return errors.Join(first, err)
	}
	return errors.Join(cmp.Or(first, original.Forget(ctx, sources)), original.Close())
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
