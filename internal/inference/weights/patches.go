package weights

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/platform/fault"
)

// Patches are the files that lead from each checkpoint of a run to the next.
//
// A patch does not say what it applies to. So a server gets patches only on top
// of a checkpoint that this Loader has reloaded whole, and only while its label
// shows that nothing else has happened to it since.
type Patches struct {
	// Dir has the files, named by [llm.PatchName]. The servers see it at Path.
	Dir, Path string
	// Has reports whether a version has a patch from the one before.
	Has func(version int64) bool
	// Whole waits for a version's checkpoint, and returns its folder.
	Whole func(ctx context.Context, version int64) (dir string, err error)
	Log   *slog.Logger

	cleared sync.Once
}

const (
	// linksDir has a folder for each chain. A server counts its patches from
	// its own start and never back, so it reads them through links.
	linksDir = "served"
	// mostFailures is how many patches in a row may fail before a replica gets no more.
	mostFailures = 3
)

// A chain is a whole reload of a replica, and the patches since.
type chain struct {
	label   string // the server's, for as long as the chain holds
	folder  string // of its links; "" if the server has not been told of one
	version int64  // the policy's, at the chain's end
	number  int64  // the server's for its last patch; 0 before the first
	highest int64  // the last number that the server was given, in any chain

	failures atomic.Int32
}

// TakesPatches reports whether any replica may still use one.
func (l *Loader) TakesPatches() bool {
	for i := range l.chains {
		if l.Patches != nil && l.chains[i].failures.Load() < mostFailures {
			return true
		}
	}
	return false
}

// prepare waits for the files that the server needs, while it still serves, and
// returns the step that loads w once it is paused.
func (l *Loader) prepare(ctx context.Context, t target, c *chain, w replicas.Weights) (load func() error, err error) {
	h := &handoff{l, t, c, w}
	patch := c.folder != "" && c.label != "" && c.label == t.label && c.version <= w.Version
	for v := c.version + 1; patch && v <= w.Version; v++ {
		patch = l.Patches.Has(v)
	}
	if !patch || c.number == 0 { // a chain's first patch is compared with the whole
		if err := h.awaitWhole(ctx); err != nil {
			return nil, err
		}
	}
	if patch {
		return func() error { return h.patch(ctx) }, nil
	}
	if c.failures.Load() < mostFailures {
		err := t.CheckPatches(ctx)
		if t.label == "" {
			err = fault.Errorf(fault.Fatal, "it cannot label its weights")
		} else if errors.Is(err, client.ErrNoRoute) {
			err = fault.Errorf(fault.Fatal, "it takes no patches")
		}
		if err != nil && !fault.IsTransient(err) { // a server that does not tell is tried
			c.failures.Store(mostFailures)
			l.Patches.Log.Info(fmt.Sprintf("%s reloads each checkpoint whole: %v", t.server, err))
		}
	}
	return func() error { return h.reload(ctx) }, nil
}

// A handoff is one version on its way to one replica.
type handoff struct {
	loader *Loader
	target target
	chain  *chain
	w      replicas.Weights
}

func (h *handoff) awaitWhole(ctx context.Context) error {
	dir, err := h.loader.Patches.Whole(ctx, h.w.Version)
	if err != nil {
		return err
	}
	return checkWhole(dir, ownPath(h.loader.base))
}

// reload loads the whole checkpoint, and begins a chain with it.
func (h *handoff) reload(ctx context.Context) error {
	p, c := h.loader.Patches, h.chain
	links := filepath.Join(p.Dir, linksDir)
	p.cleared.Do(func() { _ = os.RemoveAll(links) }) // those of earlier processes
	if c.folder != "" {
		_ = os.RemoveAll(filepath.Join(links, c.folder))
	}
	c.folder, c.version, c.number = "", h.w.Version, 0
	if replicas.Label(h.target.label) == "" { // most likely a new process
		c.highest = 0
	}
	if err := h.target.Reload(ctx, h.w.Path); err != nil || c.failures.Load() >= mostFailures {
		return err
	}
	// A new name, so that a network disk has cached nothing under it.
	folder := strings.ToLower(rand.Text()[:8])
	err := os.MkdirAll(filepath.Join(links, folder), 0o777)
	if err == nil {
		err = h.target.StartPatches(ctx, path.Join(p.Path, linksDir, folder))
	}
	if err != nil {
		return h.failed(ctx, err)
	}
	c.folder = folder
	return nil
}

// patch loads the version by patches, or else whole.
func (h *handoff) patch(ctx context.Context) error {
	c := h.chain
	first := c.number == 0
	err := h.send(ctx)
	if taken, ok := errors.AsType[llm.PatchedAlready](err); ok && first { // from an earlier command
		c.highest = int64(taken)
		err = h.send(ctx)
	}
	if err == nil && first {
		err = h.compare(ctx)
	}
	if err == nil {
		c.failures.Store(0)
		return nil
	}
	if err := h.failed(ctx, err); err != nil {
		return err
	}
	if err := h.awaitWhole(ctx); err != nil {
		return err
	}
	return h.reload(ctx)
}

// failed notes that patches did not work, unless the whole load is lost anyway.
func (h *handoff) failed(ctx context.Context, cause error) error {
	if err := cmp.Or(ctx.Err(), h.target.expect(ctx, h.loader.loading)); err != nil {
		return err
	}
	which := fmt.Sprint("version ", h.w.Version)
	if h.chain.failures.Add(1) >= mostFailures {
		which = "each checkpoint from now on"
	}
	h.loader.Patches.Log.Warn(fmt.Sprintf("patches failed on %s, which reloads %s whole: %v", h.target.server, which, cause))
	return nil
}

// noChange is the header of a patch with no entries, which is all of its file but for the length.
const noChange = `{"__metadata__":{"format":"sparse_disk/1","patches":"[]"}}      `

// send gives the server the chain's next patches, under numbers that it has not had.
// It reads every number from the chain's start, so those of earlier chains are empty patches.
func (h *handoff) send(ctx context.Context) error {
	c, after := h.chain, h.chain.highest
	folder := filepath.Join(h.loader.Patches.Dir, linksDir, c.folder)
	var made []string
	defer func() {
		for _, file := range made {
			_ = os.Remove(file) // what is left goes with the folder
		}
	}()
	last := after + h.w.Version - c.version
	for n := c.number + 1; n <= last; n++ {
		file := filepath.Join(folder, llm.PatchName(n))
		made = append(made, file)
		var err error
		if n <= after {
			err = os.WriteFile(file, append(binary.LittleEndian.AppendUint64(nil, uint64(len(noChange))), noChange...), 0o666)
		} else {
			err = os.Symlink(filepath.Join("..", "..", llm.PatchName(c.version+n-after)), file)
		}
		if err != nil {
			return err
		}
	}
	c.highest = last
	if err := h.target.Patch(ctx, last); err != nil {
		return err
	}
	c.version, c.number = h.w.Version, last
	return nil
}

// compare holds the patched weights to those that a whole reload gives, if the server has checksums.
func (h *handoff) compare(ctx context.Context) error {
	patched, err := h.target.Checksum(ctx)
	if errors.Is(err, client.ErrNoRoute) {
		return nil
	}
	if err == nil {
		err = h.target.Reload(ctx, h.w.Path)
	}
	if err != nil {
		return err
	}
	whole, err := h.target.Checksum(ctx)
	if err == nil && whole != patched {
		h.chain.failures.Store(mostFailures)
		return errors.New("the patched weights differ from the checkpoint")
	}
	return err
}
