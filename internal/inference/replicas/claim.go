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

type claimKey struct{}

// WithPin returns a context under which a [Session] samples from c's weights, on
// the replicas that hold them. With none left, the error wraps [ErrOtherWeights].
func WithPin(ctx context.Context, c Pin) context.Context {
	return context.WithValue(ctx, claimKey{}, &c)
}

// serves reports whether r can take the requests of a claim, which may be nil.
func (r *replica) serves(claim *Pin) bool { return r.up && (claim == nil || r.holds(claim.Weights)) }

// hopeless returns why waiting for a replica is of no use, or nil.
func (p *Pool) hopeless(claim *Pin) error {
	up := slices.IndexFunc(p.replicas, func(r *replica) bool { return r.up })
	if up < 0 || slices.ContainsFunc(p.replicas, func(r *replica) bool { return r.serves(claim) }) {
		return p.outage
	}
	return fmt.Errorf("%w of policy version %d: %w", ErrOtherWeights, claim.Version, p.replicas[up].lacks(claim.Weights))
}

// lostClaim reports whether a claim's request failed because its replica has
// other weights. The replica stays in, since it may serve other claims.
func (p *Pool) lostClaim(ctx context.Context, t ticket, err error) (lost bool) {
	r := t.replica
	if !isMismatch(err) && (!fault.IsFatal(err) || p.look(ctx, r) != nil) {
		return false
	}
	p.mu.Change(func() {
		lost = isMismatch(err) || !r.holds(t.weights)
		if lost {
			r.epoch++
		}
	})
	return lost
}
