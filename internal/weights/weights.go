// Package weights puts checkpoints on vLLM servers: an adapter under a new
// name for each version, full weights by drain and reload.
//
// It asks a server what state it is in, so it also mends one that a crash left
// asleep, paused or half loaded. Full weights carry a label on the server,
// which a restart loses together with them.
package weights

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/memroll/memroll/internal/client"
	"github.com/memroll/memroll/internal/replicas"
)

const (
	// ours begins every label and adapter name that a Loader makes.
	ours = "memroll-"
	// A server with one of these labels holds its own model again, or nothing usable.
	labelOwn     = "restored"
	labelLoading = ours + "loading"
)

// Loader is a [replicas.Loader].
type Loader struct {
	// Within is the folder, as the servers see it, whose adapters are this
	// Loader's to unload, whichever process loaded them.
	Within string

	servers []*client.Server
	base    client.Model
	// id keeps names from repeating when a folder is made anew.
	id string
	// replaced marks the replicas that may hold full weights from this Loader,
	// of which a server with no labels shows no sign.
	replaced []bool
}

// New returns a loader for servers that were started with the model base.
func New(servers []*client.Server, base client.Model, within string) *Loader {
	return &Loader{
		Within: within, servers: servers, base: base,
		id: ours + strings.ToLower(rand.Text()[:6]), replaced: make([]bool, len(servers)),
	}
}

// IsAdapter reports whether a checkpoint's folder holds a PEFT adapter.
func IsAdapter(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, "adapter_config.json"))
	return err == nil
}

// Start is the servers' own model, as version 0.
func (l *Loader) Start() replicas.Weights { return replicas.Weights{Model: l.base.ID} }

// Checkpoint describes the checkpoint that the servers see at path. No two
// checkpoints may be given one version.
func (l *Loader) Checkpoint(version int64, path string, adapter bool) replicas.Weights {
	w := replicas.Weights{Version: version, Model: l.base.ID, Path: path, Unnamed: !adapter}
	if adapter {
		w.Model = l.name(w)
	}
	return w
}

func (l *Loader) name(w replicas.Weights) string { return fmt.Sprintf("%s-v%d", l.id, w.Version) }

// ownPath is where a server finds the model that it was started with.
func ownPath(base client.Model) string { return cmp.Or(base.Root, base.ID) }

// Load makes a replica serve w.
func (l *Loader) Load(ctx context.Context, replica int, w replicas.Weights, g replicas.Gate) error {
	s := l.servers[replica]
	state, err := stateOf(ctx, s)
	if err != nil {
		return err
	}
	path, label := ownPath(l.base), labelOwn
	reload := strings.HasPrefix(state.label, ours) || state.label == "" && l.replaced[replica]
	if w.Unnamed {
		path, label = w.Path, l.name(w)
		reload = state.label != label || state.asleep
	}
	if reload || state.asleep {
		if err := g.Drain(ctx); err != nil {
			return err
		}
	}
	if reload {
		if !state.asleep {
			g.Verify(ctx)
		}
		err = replace(ctx, s, path, label, state.asleep)
		l.replaced[replica] = w.Unnamed || err != nil
	} else if state.asleep {
		err = wake(ctx, s)
	}
	if err != nil || w.Unnamed || w.Path == "" {
		return err
	}
	return l.loadAdapter(ctx, s, w, g)
}

// loadAdapter leaves two adapters loaded: w, and the one that requests use until then.
func (l *Loader) loadAdapter(ctx context.Context, s *client.Server, w replicas.Weights, g replicas.Gate) error {
	inUse, err := g.DrainOlder(ctx)
	if err != nil {
		return err
	}
	models, err := s.Models(ctx)
	if err != nil {
		return err
	}
	for _, m := range models {
		mine := strings.HasPrefix(m.ID, l.id) || strings.HasPrefix(m.ID, ours) && strings.HasPrefix(m.Root, l.Within+"/")
		if mine && m.ID != inUse.Model && m.ID != w.Model {
			if err := s.UnloadAdapter(ctx, m.ID); err != nil {
				return err
			}
		}
	}
	return s.LoadAdapter(ctx, w.Model, w.Path)
}

// Holds reports whether a replica still has w. A server with no labels is taken on trust.
func (l *Loader) Holds(ctx context.Context, replica int, w replicas.Weights) (bool, error) {
	label, err := l.servers[replica].WeightVersion(ctx)
	if errors.Is(err, client.ErrNoRoute) {
		return true, nil
	}
	return label == l.name(w), err
}

// Sleep frees a replica's GPU. Weights that the next Load will replace anyway
// are discarded, and others are parked in host memory. A replica whose process
// has ended holds no GPU, and is no error.
func (l *Loader) Sleep(ctx context.Context, replica int) error {
	s := l.servers[replica]
	if s.Gone(ctx) {
		return nil
	}
	if err := sleep(ctx, s); err != nil && !s.Gone(ctx) {
		return err
	}
	return nil
}

func sleep(ctx context.Context, s *client.Server) error {
	state, err := stateOf(ctx, s)
	if err != nil {
		return err
	}
	if !strings.HasPrefix(state.label, ours) {
		return s.Sleep(ctx, 1)
	}
	if err := s.SetWeightVersion(ctx, labelLoading); err != nil {
		return err
	}
	return s.Sleep(ctx, 2)
}
