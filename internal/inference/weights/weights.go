// Package weights puts checkpoints on servers of any kind: an adapter under a
// new name for each version, full weights by a reload or a patch.
//
// It asks a server what state it is in, so it also recovers one that a crash left
// asleep, paused or half loaded. Full weights carry a label on the server,
// which a restart loses together with them.
package weights

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/platform/fault"
)

// ours begins the name of each checkpoint that a Loader puts on a server.
const ours = "memroll-"

// content is what a Loader knows of a replica's base weights, apart from their label.
type content int

const (
	untouched content = iota
	own
	other
)

// Loader is a [replicas.Loader].
type Loader struct {
	// Within is the folder, as the servers see it, whose adapters are this
	// Loader's to unload, whichever process loaded them.
	Within string
	// Limits replace the servers' own for the calls of a load.
	Limits client.Options
	// InFlight lets requests go on under the next full weights, where a server can do that.
	InFlight bool
	// FullWeights says that full weights follow each Sleep, so that none need be parked.
	FullWeights bool
	// Patches, if not nil, stand in for whole checkpoints where a server takes them.
	Patches *Patches

	servers []*llm.Server
	base    client.Model
	// id keeps names from repeating when a folder is made anew.
	id string
	// loading is the label of a server while this Loader replaces its weights.
	loading string
	// By replica:
	contents []content
	forced   []atomic.Bool
	chains   []chain
}

// New returns a loader for servers that were started with the model base.
func New(servers []*llm.Server, base client.Model, within string) *Loader {
	return &Loader{
		Within: within, servers: servers, base: base,
		id: ours + strings.ToLower(rand.Text()[:6]), loading: replicas.LoadingLabel(),
		contents: make([]content, len(servers)), forced: make([]atomic.Bool, len(servers)), chains: make([]chain, len(servers)),
	}
}

// IsAdapter reports whether a checkpoint's folder holds a PEFT adapter.
func IsAdapter(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, "adapter_config.json"))
	return err == nil
}

// ForceReload makes the next Load of the servers' own model reload it, even where
// the label says that it is there: others may have reloaded and set no label.
func (l *Loader) ForceReload() {
	for i := range l.forced {
		l.forced[i].Store(true)
	}
}

// Start is the servers' own model, as version 0.
func (l *Loader) Start() replicas.Weights {
	return replicas.Snapshot{Models: []client.Model{l.base}}.Weights(l.base.ID)
}

// Checkpoint describes the checkpoint in dir, which the servers see at path, or
// refuses one that lacks tensors. With [Loader.Patches], the folder may be
// yet to come. No two checkpoints may be given one version.
func (l *Loader) Checkpoint(version int64, dir, path string) (replicas.Weights, error) {
	name := fmt.Sprintf("%s-v%d", l.id, version)
	if IsAdapter(dir) {
		origin := replicas.AdapterOrigin(path, ownPath(l.base))
		return replicas.Weights{Version: version, Path: path, Model: name, Origin: origin}, nil
	}
	w := l.Start()
	w.Version, w.Path, w.Label, w.Reloaded = version, path, name, true
	return w, checkWhole(dir, ownPath(l.base))
}

// ownPath is where a server finds the model that it was started with.
func ownPath(base client.Model) string { return cmp.Or(base.Root, base.ID) }

// Load makes a replica serve w.
func (l *Loader) Load(ctx context.Context, replica int, w replicas.Weights, g replicas.Gate) error {
	ctx = client.Limit(ctx, l.Limits)
	t, err := open(ctx, l.servers[replica])
	if err != nil {
		return err
	}
	content := &l.contents[replica]
	if replicas.IsLoading(t.label) && t.label != l.loading && *content != untouched {
		return fault.Errorf(fault.Transient, "another process is loading weights into %s", t.server)
	}
	unlabelled := t.label == "" && t.reloads
	path, label := ownPath(l.base), replicas.RestoredLabel()
	reload := replicas.Label(t.label) != "" || l.forced[replica].Load() || unlabelled && *content != own
	if w.Reloaded {
		path, label = w.Path, w.Label
		reload = t.label != label || t.asleep
	}
	load := func() error { return t.Reload(ctx, path) }
	if reload && w.Reloaded && l.Patches != nil {
		if load, err = l.prepare(ctx, t, &l.chains[replica], w); err != nil {
			return err
		}
	}
	if reload || t.asleep {
		if err := t.halt(ctx, g, l.InFlight && w.Reloaded); err != nil {
			return err
		}
	}
	if reload {
		*content, l.chains[replica].label = other, ""
		if err = t.replace(ctx, load, l.loading, label); err == nil && w.Reloaded {
			l.chains[replica].label = label
		}
	} else if t.asleep {
		err = t.wake(ctx)
	}
	if err != nil || w.Reloaded {
		return err
	}
	*content = own
	l.forced[replica].Store(false)
	if w.Path == "" {
		return nil
	}
	return l.loadAdapter(ctx, t, w, g)
}

// loadAdapter leaves two adapters loaded: w, and the one that requests use until then.
func (l *Loader) loadAdapter(ctx context.Context, t target, w replicas.Weights, g replicas.Gate) error {
	inUse, err := g.DrainOlder(ctx)
	if err != nil {
		return err
	}
	err = unload(ctx, t.server, func(m client.Model) bool {
		mine := strings.HasPrefix(m.ID, l.id) || strings.HasPrefix(m.ID, ours) && strings.HasPrefix(m.Root, l.Within+"/")
		return mine && m.ID != inUse.Model && m.ID != w.Model
	})
	if err != nil {
		return err
	}
	return t.LoadAdapter(ctx, w.Model, w.Path)
}

// Sleep frees a replica's GPU. Weights that the next Load will replace anyway
// are discarded, and others are parked in host memory. A replica whose process
// has ended holds no GPU, and is no error.
func (l *Loader) Sleep(ctx context.Context, replica int) error {
	s := l.servers[replica]
	if s.Gone(ctx) {
		return nil
	}
	if err := l.sleep(ctx, s, &l.chains[replica]); err != nil && !s.Gone(ctx) {
		return err
	}
	return nil
}

func (l *Loader) sleep(ctx context.Context, s *llm.Server, c *chain) error {
	ctx = client.Limit(ctx, l.Limits)
	t, err := open(ctx, s)
	if err != nil {
		return err
	}
	// With no label, nothing would tell the next process that the weights are gone.
	if discard := IsOurs(t.label) || l.FullWeights && t.label != ""; !discard {
		return t.Sleep(ctx, false)
	}
	if c.label == t.label {
		c.label = l.loading
	} else {
		c.label = ""
	}
	if err := t.SetLabel(ctx, l.loading); err != nil {
		return err
	}
	// Again, since the sleep may have been repeated on a server that had restarted.
	return cmp.Or(t.Sleep(ctx, true), t.SetLabel(ctx, l.loading))
}

// UnloadAdapters removes from every server the adapters that this Loader
// loaded, and any others from [Loader.Within]. No request may be using them.
func (l *Loader) UnloadAdapters(ctx context.Context) error {
	for _, s := range l.servers {
		err := unload(ctx, s, func(m client.Model) bool {
			return m.Parent != "" && (strings.HasPrefix(m.ID, l.id) || strings.HasPrefix(m.Root, l.Within+"/"))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func unload(ctx context.Context, s *llm.Server, unwanted func(client.Model) bool) error {
	models, err := s.Models(ctx)
	if err != nil {
		return err
	}
	c, err := s.Controls(ctx)
	for _, m := range models {
		if err == nil && unwanted(m) {
			err = c.UnloadAdapter(ctx, m.ID)
		}
	}
	return err
}
