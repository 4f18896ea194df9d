package replicas

import (
	"context"
	"fmt"
	"slices"

	"github.com/memroll/memroll/internal/platform/fault"
)

// A Pin is weights that a caller has put on the replicas itself.
type Pin struct {
	Weights
	// Salt is alike for the calls that may share cached prefixes.
	Salt string
}

type pinKey struct{}

// WithPin returns a context under which a [Session] samples from the pinned weights, on
// the replicas that hold them. With none left, the error wraps [ErrOtherWeights].
func WithPin(ctx context.Context, pin Pin) context.Context {
	return context.WithValue(ctx, pinKey{}, &pin)
}

// WithoutPin is for a call to another model, under a context that may pin the policy's weights.
func WithoutPin(ctx context.Context) context.Context {
	return context.WithValue(ctx, pinKey{}, (*Pin)(nil))
}

// serves reports whether r can take the requests of a pin, which may be nil.
func (r *replica) serves(pin *Pin) bool { return r.up && (pin == nil || r.holds(pin.Weights)) }

// unavailable returns why waiting for a replica is of no use, or nil.
func (p *Pool) unavailable(pin *Pin) error {
	up := slices.IndexFunc(p.replicas, func(r *replica) bool { return r.up })
	if up < 0 || slices.ContainsFunc(p.replicas, func(r *replica) bool { return r.serves(pin) }) {
		return p.outage
	}
	return fmt.Errorf("%w of policy version %d: %w", ErrOtherWeights, pin.Version, p.replicas[up].lacks(pin.Weights))
}

// lostPin reports whether a pin's request failed because its replica has
// other weights. The replica stays in, since it may serve other pins.
func (p *Pool) lostPin(ctx context.Context, l *lease, err error) (lost bool) {
	r := l.replica
	if !isMismatch(err) && (!fault.IsFatal(err) || p.observe(ctx, r) != nil) {
		return false
	}
	p.mu.Change(func() {
		lost = isMismatch(err) || !r.holds(l.weights)
		if lost {
			r.epoch++
		}
	})
	return lost
}
