package env

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/ops"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// Kind describes an environment that is not built in. The policy moves in it by
// writing <action>text</action>, and a trajectory's reward is the sum of its steps'.
type Kind struct {
	// Instructions open every prompt. They give the rules, and say what an action looks like.
	Instructions string
	// MaxMoves ends an episode after that many calls of Step; 0 means 100.
	// [Config.MaxMoves] takes its place.
	MaxMoves int
	// New starts an attempt at a task, whose own fields are in v.Fields. Attempts
	// run side by side, and must share nothing that changes. New is also called
	// to check each task of a file, so it leaves slow work to the first Observe.
	New func(v task.View) (Environment, error)
}

// Kinds are environments by the name that a task gives as "env".
type Kinds map[string]Kind

// Has reports whether there is one of that name.
func (k Kinds) Has(name string) bool {
	_, ok := k[name]
	return ok
}

// Check says why a task of an environment that is not built in cannot be played, if it cannot.
func (k Kinds) Check(v task.View) error {
	p, err := k.player(nil, v)
	if err != nil {
		return err
	}
	return cmp.Or(p.open(), p.Close())
}

// playFields are for the template "play".
type playFields struct{ Instructions, Observation string }

// player stands between an episode and a [Kind]'s environment. It starts that
// at the first observation, and lets nothing through that would spoil a run.
type player struct {
	env   *Env
	kind  Kind
	view  task.View
	inner Environment
}

func (k Kinds) player(e *Env, v task.View) (*player, error) {
	kind, ok := k[v.Env]
	if !ok && v.Env == task.Module {
		return nil, errors.New("a task cannot name the class that plays it; only the setting env.module can")
	}
	if !ok {
		return nil, fmt.Errorf("there is no environment named %q; besides the built-in ones there are %q", v.Env, slices.Sorted(maps.Keys(k)))
	}
	if len(v.Fields) == 0 {
		v.Fields = []byte("{}")
	}
	return &player{env: e, kind: kind, view: v}, nil
}

func (e *Env) newPlayer(v task.View) (prompted, error) { return e.kinds.player(e, v) }

func (p *player) start(*ops.Memory) prompted { return new(*p) }
func (p *player) only(string) prompted       { return p }

func (p *player) limits() limits {
	const joins = 8 // tokens that are split anew around the observation, generously
	return limits{moves: cmp.Or(p.env.config.MaxMoves, p.kind.MaxMoves, 100), unknownTokens: p.env.config.ChunkTokens + joins}
}

func (p *player) open() error {
	if p.inner != nil {
		return nil
	}
	inner, err := p.kind.New(p.view)
	if err != nil {
		return p.blame(err)
	}
	p.inner = inner
	return nil
}

func (p *player) Observe(ctx context.Context) (string, error) {
	if err := p.open(); err != nil {
		return "", err
	}
	text, err := p.inner.Observe(ctx)
	// To cut it could hide what the reward depends on.
	n, limit := p.env.tokenizer.Count(text), p.env.config.ChunkTokens
	if err == nil && n > limit {
		err = fault.Errorf(fault.Isolated, "an observation has %d tokens; shorten it, or raise env.chunk_tokens from %d", n, limit)
	}
	return text, p.blame(err)
}

func (p *player) Step(ctx context.Context, move Move) (float64, bool, error) {
	reward, done, err := p.inner.Step(ctx, move)
	if err == nil && (math.IsNaN(reward) || math.IsInf(reward, 0)) {
		err = fmt.Errorf("a step's reward is %v", reward)
	}
	return reward, done, p.blame(err)
}

func (p *player) Close() error {
	if closer, ok := p.inner.(io.Closer); ok {
		return p.blame(closer.Close())
	}
	return nil
}

func (p *player) blame(err error) error {
	if err == nil || p.view.Env == task.Module { // a class's failure names the class
		return err
	}
	return fmt.Errorf("environment %s: %w", p.view.Env, err)
}

func (p *player) rules() rules {
	return rules{
		position:   position{phase: trajectory.PhasePlay},
		extraTries: p.env.config.ExtraAnswerTries, barred: answering, isMove: appliedMove,
	}
}

func (p *player) fill(v *stepView, observation string) {
	v.Instructions, v.Observation = v.slots.shared(p.kind.Instructions), observation
}
