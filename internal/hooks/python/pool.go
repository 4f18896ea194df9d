package python

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/notify"
)

// A process that dies takes the work of many tasks with it, and does not say
// which of them was the cause. So for a while each of those tasks gets a process
// to itself, where a death can only be its own.
const (
	suspectFor = time.Minute
	mostAlone  = 16
)

// hook is a loaded function or class, and its processes.
type hook struct {
	target, name, python string
	settings             Settings
	log                  *slog.Logger
	// load is the first request to each process.
	load    []byte
	digest  string
	running sync.WaitGroup

	mu     notify.Mutex
	shared []*process // each may be nil, or unfit for new work
	alone  map[string]*process
	// suspects has, by task id, until when the task runs alone.
	suspects map[string]time.Time
	// busy are the processes that have users.
	busy   map[*process]bool
	closed bool
}

// Digest is the SHA-256, in hex, of the hook's name, its file, and the modules beside it that it imports.
func (h *hook) Digest() string { return h.digest }

// Close ends the processes, and those that they started. Calls in flight fail.
func (h *hook) Close() {
	h.mu.Change(func() {
		h.closed = true
		for p := range h.busy {
			p.stop()
		}
		for _, p := range h.shared {
			if p != nil {
				p.stop()
			}
		}
	})
	h.running.Wait()
}

func (p *process) fit() bool { return p != nil && !p.retired && !p.isDead() }

// acquire returns the process for a task's next call or instance. It must be released.
func (h *hook) acquire(ctx context.Context, task string) (p *process, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	alone := time.Now().Before(h.suspects[task])
	if alone {
		late := fmt.Errorf("%s crashed, and no process came free to try it again", h.target)
		ctx, cancel := context.WithTimeoutCause(ctx, h.settings.Timeout, late)
		defer cancel()
		err = h.mu.Await(ctx, func() bool { return h.closed || h.alone[task] != nil || len(h.alone) < mostAlone })
	}
	switch {
	case err != nil:
	case h.closed:
		err = fault.Errorf(fault.Fatal, "%s has been closed", h.target)
	case alone:
		p, err = h.ownProcess(task)
	default:
		p, err = h.sharedProcess()
	}
	if err != nil {
		return nil, err
	}
	p.users++
	h.busy[p] = true
	return p, nil
}

func (h *hook) ownProcess(task string) (*process, error) {
	if p := h.alone[task]; p.fit() {
		return p, nil
	}
	p, err := h.start()
	if err == nil {
		p.alone, p.task, h.alone[task] = true, task, p
		h.mu.Broadcast()
	}
	return p, err
}

// sharedProcess starts another only if those that run are all in use.
func (h *hook) sharedProcess() (least *process, err error) {
	vacant := -1
	for i, p := range h.shared {
		if !p.fit() {
			vacant = i
		} else if least == nil || p.users < least.users {
			least = p
		}
	}
	if vacant < 0 || least != nil && least.users == 0 {
		return least, nil
	}
	h.shared[vacant], err = h.start()
	return h.shared[vacant], err
}

func (h *hook) release(p *process) {
	h.mu.Lock()
	defer h.mu.Unlock()
	p.users--
	h.stopIfUnused(p)
}

// retire gives p no new work, and ends it once the work that it has is done.
func (h *hook) retire(p *process) {
	h.mu.Lock()
	defer h.mu.Unlock()
	p.retired = true
	h.stopIfUnused(p)
}

func (h *hook) stopIfUnused(p *process) {
	if p.users > 0 {
		return
	}
	delete(h.busy, p)
	if p.retired || p.alone {
		p.stop()
	}
	if h.alone[p.task] == p {
		delete(h.alone, p.task)
		h.mu.Broadcast()
	}
}

// call decodes a request's value into result. A failure gets the function's name.
func (h *hook) call(ctx context.Context, p *process, task string, r request, result any) error {
	value, err := p.call(ctx, r)
	if errors.Is(err, errDied) {
		err = h.blame(p, task)
	}
	// One that has a name is another call's, which ended ctx.
	if f, ok := errors.AsType[*Failure](err); ok && f.Function == "" {
		f.Function = h.target
		if r.operation != "reward" {
			f.Function += "." + r.operation
		}
	}
	if err != nil {
		return err
	}
	return json.Unmarshal(value, result)
}

func (h *hook) blame(p *process, task string) *Failure {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now()
	for id, until := range h.suspects {
		if now.After(until) {
			delete(h.suspects, id)
		}
	}
	h.suspects[task] = now.Add(suspectFor)
	f := p.death
	f.Kind = crashed
	if !p.alone {
		f.Kind, f.Text = lost, "was lost, as this or another task's call "+f.Text
	}
	return &f
}

// isLost reports whether work that failed with err may have been another task's victim.
func isLost(err error) bool {
	f, ok := errors.AsType[*Failure](err)
	return ok && f.Kind == lost
}
