package replicas

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptrace"
	"slices"
	"sync/atomic"

	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/platform/fault"
)

// ErrOtherWeights is wrapped by the error of a call for weights that no replica holds.
var ErrOtherWeights = errors.New("no replica holds the weights")

// send is the only way from a lease to a reply, and returns one only if the
// lease's weights wrote it, or those that were loaded while it was frozen. The
// evidence is the best that the server has:
//
//   - the labels in the reply;
//   - else the server's label just after the reply, if no other was seen since
//     the request was sent;
//   - else, for weights that a restart would lose, that no attempt failed and
//     that the replica's heartbeat has lasted.
//
// A restart can also put another model under the same name and label, so a
// reply that came over a new connection is held to the server's list of models.
// So is every reply of an adapter, which its owner can replace at any time.
func (p *Pool) send(ctx context.Context, l *lease, req llm.Request, probe bool) (Sampled, error) {
	r, w := l.replica, l.weights
	// The server's kind is found first, since the trace below must count only the sampling's requests.
	if _, err := r.KnownModels(ctx); err != nil {
		return Sampled{}, err
	}
	var attempts atomic.Int32
	var dialled atomic.Bool
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { attempts.Add(1) },
		GotConn: func(c httptrace.GotConnInfo) { dialled.CompareAndSwap(false, !c.Reused) },
	})
	req.Model, req.CacheSalt, req.Hints = w.Model, l.salt, p.Hints
	reply, err := r.Sample(traced, req)
	if err != nil {
		return Sampled{}, err
	}
	retried := attempts.Load() > 1
	for {
		freezes, err := p.look(ctx, l, reply.Labels, probe || retried || dialled.Load())
		p.mu.Lock()
		sampled := Sampled{Reply: reply, Took: l.ran()}
		overtaken := r.freezes != freezes // what was seen is from before a load, or in it
		if overtaken {
			err = ctx.Err()
		} else if err == nil {
			sampled.Version, err = l.judge(reply.Labels, retried)
		}
		p.mu.Unlock()
		if !overtaken || err != nil {
			return sampled, err
		}
	}
}

// look waits out a freeze, and asks the replica whatever a reply's labels leave
// open. It returns the replica's count of freezes from before it asked.
func (p *Pool) look(ctx context.Context, l *lease, labels []string, doubt bool) (freezes int, err error) {
	r := l.replica
	p.mu.Lock()
	err = p.mu.Await(ctx, func() bool { return !r.frozen })
	r.sampled, r.labelsReplies = true, len(labels) > 0
	w, freezes := l.newest(), r.freezes
	_, foreign := l.oldestOf(labels)
	onlyByRoute := !r.labelsReplies && r.route != absent
	ask := doubt || !r.observed || !w.Any && (onlyByRoute || w.Adapter || foreign && !r.unlabelled(w))
	p.mu.Unlock()
	if err == nil && ask {
		err = p.observe(ctx, r)
	}
	if err == nil {
		err = p.checkHeartbeat(ctx, r, w)
	}
	return freezes, err
}

// judge returns the version of a reply, or why it cannot be trusted. It needs the pool's lock.
func (l *lease) judge(labels []string, retried bool) (int64, error) {
	r, w := l.replica, l.newest()
	if n := len(labels); n > 0 && r.route == absent {
		r.label = labels[n-1]
		r.everLabelled = r.everLabelled || Label(r.label) != ""
	}
	version, foreign := l.oldestOf(labels)
	switch {
	case l.dropped:
		return 0, mismatch("a load failed on %s while it wrote a reply", r.URL())
	case w.Any, r.unlabelled(w) && !retried && r.changes == l.changes:
		return version, nil
	case r.unlabelled(w):
		return 0, mismatch("%s may have restarted, which would lose policy version %d", r.URL(), w.Version)
	case !r.holds(w):
		return 0, mismatch("%s now serves %v, not %v", r.URL(), r.snapshot().Weights(w.Model), w)
	case foreign, len(labels) == 0 && (r.changes != l.changes || l.later != nil):
		return 0, mismatch("the weights of %s changed while it wrote a reply", r.URL())
	}
	return version, nil
}

// mismatchError is a reply that was dropped because other weights may have written it.
type mismatchError struct{ error }

func (e mismatchError) Unwrap() error { return e.error }

func mismatch(format string, args ...any) error {
	return mismatchError{fault.Errorf(fault.Fatal, format, args...)}
}

func isMismatch(err error) bool {
	_, ok := errors.AsType[mismatchError](err)
	return ok
}

// holds reports whether r, as last seen, serves w.
func (r *replica) holds(w Weights) bool {
	if w.Any || !r.observed {
		return true
	}
	seen := r.snapshot().Weights(w.Model)
	return seen.Label == w.Label && (w.Origin == "" || r.models == nil || seen.Origin == w.Origin)
}

// giveUpIfReplaced fails the pool at once if every replica has other weights
// and it has no loader to bring them back. The caller holds the lock, and broadcasts.
func (p *Pool) giveUpIfReplaced() {
	if p.loader == nil && !p.follows && !slices.ContainsFunc(p.replicas, func(r *replica) bool { return r.holds(p.current) }) {
		p.outage = fmt.Errorf("%w that this command began with: %w; nothing from other weights was kept, so run it again once they are back, or give it a server of its own",
			ErrOtherWeights, p.replicas[0].lacks(p.current))
	}
}

func (r *replica) lacks(w Weights) error {
	return fault.Errorf(fault.Fatal, "%s serves %v, not %v", r.URL(), r.snapshot().Weights(w.Model), w)
}
