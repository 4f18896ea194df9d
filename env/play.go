package env

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"

	"github.com/memroll/memroll/internal/platform/clip"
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
	MaxMoves int
	// New starts an attempt at a task, whose own fields are in v.Fields. Attempts
	// run side by side, and must share nothing that changes. New is also called
	// to check each task of a file, so it leaves slow work to the first Observe.
	New func(v task.View) (Environment, error)
}

// Kinds are environments by the name that a task gives as "env".
type Kinds map[string]Kind

func (k Kinds) find(name string) (Kind, error) {
	kind, ok := k[name]
	if !ok {
		return kind, fmt.Errorf("there is no environment named %q; besides the built-in ones there are %q", name, slices.Sorted(maps.Keys(k)))
	}
	return kind, nil
}

// Check says why a task of an environment that is not built in cannot be played, if it cannot.
func (k Kinds) Check(v task.View) error {
	kind, err := k.find(v.Env)
	if err != nil {
		return err
	}
	p := player{playPlan: &playPlan{kind: kind, view: v}}
	if err := p.open(); err != nil {
		return err
	}
	return p.Close()
}

var playFamily = family{
	Traits:  Traits{Phases: []trajectory.Phase{trajectory.PhasePlay}, Moves: []trajectory.Op{trajectory.Act}},
	prepare: preparePlay,
	trials:  playTrials,
}

// playFields are for the template "play".
type playFields struct{ Instructions, Observation string }

type playPlan struct {
	env  *Env
	kind Kind
	view task.View
}

func preparePlay(e *Env, v task.View) (plan, error) {
	kind, err := e.kinds.find(v.Env)
	return &playPlan{env: e, kind: kind, view: v}, err
}

func (p *playPlan) start(*ops.Memory) attempt { return &player{playPlan: p} }
func (p *playPlan) only(string) plan          { return p }
func (p *playPlan) shortest() []scene         { return []scene{{attempt: p.start(nil)}} }

func (p *playPlan) limits() limits {
	const joins = 8 // tokens that are split anew around the observation, generously
	return limits{moves: cmp.Or(p.kind.MaxMoves, 100), growth: p.env.config.ChunkTokens + joins}
}

// player stands between an episode and a [Kind]'s environment. It starts that
// at the first observation, and lets nothing through that would spoil a run.
type player struct {
	*playPlan
	inner Environment
}

func (p *player) open() error {
	if p.inner != nil {
		return nil
	}
	view := p.view
	if len(view.Fields) == 0 {
		view.Fields = []byte("{}")
	}
	inner, err := p.kind.New(view)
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
	limit := p.env.config.ChunkTokens
	if err == nil && !clip.SurelyFits(limit, text) && p.env.tokenizer.Count(text) > limit {
		err = fmt.Errorf("an observation has %d tokens; shorten it, or raise env.chunk_tokens from %d", p.env.tokenizer.Count(text), limit)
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
	if err == nil {
		return nil
	}
	return fmt.Errorf("environment %s: %w", p.view.Env, err)
}

func (p *player) stage() stage {
	return stage{
		position:   position{phase: trajectory.PhasePlay},
		extraTries: p.env.config.ExtraAnswerTries, barred: answering, isMove: appliedMove,
	}
}

func (p *player) fill(v *stepView, observation string, texts *slots) {
	v.Instructions, v.Observation = texts.shared(p.kind.Instructions), observation
}

func playTrials(e *Env) []trial {
	p := playPlan{env: e, kind: Kind{Instructions: "a"}}
	return []trial{{scene{p.start(nil), trialText}, []string{trialText}, "template play never shows {{.Observation}}"}}
}
