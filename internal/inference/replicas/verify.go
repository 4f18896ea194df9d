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
// lease's weights wrote it. The evidence is the best that the server has:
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
func (p *Pool) send(ctx context.Context, l *lease, req llm.Request, probe bool) (llm.Reply, error) {
	r, w := l.replica, l.weights
	// The server's kind is found first, since the trace below must count only the sampling's requests.
	if _, err := r.KnownModels(ctx); err != nil {
		return llm.Reply{}, err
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
		return llm.Reply{}, err
	}
	foreign := slices.IndexFunc(reply.Labels, func(label string) bool { return Label(label) != w.Label })

	p.mu.Lock()
	r.labelsReplies = len(reply.Labels) > 0
	onlyByRoute := !r.labelsReplies && r.route != absent
	doubt := probe || !r.observed || dialled.Load() || attempts.Load() > 1
	ask := doubt || !w.Any && (onlyByRoute || w.Adapter || foreign >= 0 && !r.unlabelled(w))
	p.mu.Unlock()
	if ask {
		if err := p.observe(ctx, r); err != nil {
			return llm.Reply{}, err
		}
	}
	if err := p.checkHeartbeat(ctx, r, w); err != nil {
		return llm.Reply{}, err
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if n := len(reply.Labels); n > 0 && r.route == absent {
		r.label = reply.Labels[n-1]
		r.everLabelled = r.everLabelled || Label(r.label) != ""
	}
	switch {
	case w.Any, r.unlabelled(w) && attempts.Load() <= 1 && r.changes == l.changes:
		return reply, nil
	case r.unlabelled(w):
		return llm.Reply{}, mismatch("%s may have restarted, which would lose policy version %d", r.URL(), w.Version)
	case !r.holds(w):
		return llm.Reply{}, mismatch("%s now serves %v, not %v", r.URL(), r.snapshot().Weights(w.Model), w)
	case foreign >= 0, len(reply.Labels) == 0 && r.changes != l.changes:
		return llm.Reply{}, mismatch("the weights of %s changed while it wrote a reply", r.URL())
	}
	return reply, nil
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
