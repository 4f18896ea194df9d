package doctor

import (
	"cmp"
	"context"
	"fmt"
	"unicode/utf8"

	"github.com/samber/lo"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/env/registry"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/hooks"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/rollout"
	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// A persona stands in for a policy. It plays real episodes, so that a reward is
// tried on trajectories of the very shape that a run gives it.
type persona struct {
	name string
	// answer is nil for one that neither answers nor moves.
	answer    func(task.Question) string
	remembers bool
	// aside is written at each step.
	aside string
}

func personas(t task.Task) []persona {
	right := func(q task.Question) string { return lo.FirstOr(q.Answers, "I don't know") }
	wrong := func(task.Question) string { return "xyzzy" }
	idle := []persona{
		{name: "invalid actions", aside: "naïve 北 🙂 <delete_memory>99</delete_memory><update_memory>x</update_memory><create_memory>cut off"},
		{name: "no actions"},
	}
	if !task.BuiltIn(t.Env) {
		return append([]persona{
			{name: "guessed moves", answer: wrong, remembers: true},
			{name: "an empty memory", answer: wrong},
		}, idle...)
	}
	return append([]persona{
		{name: "right answers", answer: right, remembers: true},
		{name: "right answers and an empty memory", answer: right},
		{name: "wrong answers", answer: wrong, remembers: true},
		{name: "no answers", remembers: true},
	}, idle...)
}

func (p persona) reply(c *config.Config, t task.Task, turn rollout.Turn) string {
	reply := p.aside
	write := func(op trajectory.Op, text string) {
		reply += fmt.Sprintf("<%s>%s</%[1]s>", c.Env.Dialect.Tag(op), text)
	}
	if p.remembers && turn.Number < 3 {
		write(trajectory.Create, fmt.Sprintf("A fact that was noted at step %d.", turn.Number))
		write(trajectory.Scratchpad, "Nothing else so far.")
	}
	switch {
	case p.answer == nil:
	case turn.Phase == trajectory.PhasePlay:
		reply += "<action>" + echo(1)(turn.Number, turn.State.Found) + "</action>"
	case turn.Phase != trajectory.PhaseRead:
		write(trajectory.Answer, p.answer(t.Questions[turn.Index]))
	case p.remembers && turn.Number == 0:
		write(trajectory.Read, "fact")
	}
	return reply
}

// play returns a graded trajectory. It calls no server, so an exact match stands
// in for a judge. class may be nil.
func (p persona) play(ctx context.Context, c *config.Config, class hooks.Class, t task.Task) (m trajectory.Trajectory, err error) {
	const moves = 5
	rules := c.Env.Config
	rules.MaxMoves = moves
	if class != nil {
		rules.MaxMoves = min(moves, cmp.Or(c.Env.MaxMoves, class.About().MaxMoves, moves))
		rules.ChunkTokens = 1 << 24 // an estimate must not refuse an observation
	}
	e, err := env.New(rules, env.Parts{Tokenizer: roughTokens{}, Embedder: embed.Lexical(64), Tools: unusedTools{}, Environments: registry.Kinds()})
	if err != nil {
		return m, err
	}
	if class != nil {
		e = e.WithKind(task.Module, hooks.Kind(class))
	}
	prepared, err := e.Prepare(t.View())
	if err != nil {
		return m, err
	}
	ep := prepared.Reset()
	loop := rollout.Loop{
		Budget: rollout.Budget{Completion: c.Sampling.MaxTokens},
		Policy: func(_ context.Context, turn rollout.Turn) (string, error) { return p.reply(c, t, turn), nil },
	}
	played, err := loop.Play(ctx, ep)
	if err := cmp.Or(err, ep.Close()); err != nil {
		return m, err
	}
	for _, s := range played.Steps {
		step := s.Record(t)
		step.PromptIDs, step.CompletionIDs, step.FinishReason = s.AppendIDs(nil), roughTokens{}.Encode([]int32{0}, s.Completion, nil), "stop"
		m.Steps = append(m.Steps, step)
	}
	m.Details = rollout.Details(prepared, ep)
	scorer := reward.Scorer{Metric: c.Reward.Metric}
	if scorer.Metric == reward.MetricJudge {
		scorer.Metric = reward.MetricEM
	}
	err = scorer.Grade(ctx, t, &m)
	return m, err
}

// unusedTools let a web task be played by personas, which never call them.
type unusedTools struct{ env.Tools }

// roughTokens is an [env.Tokenizer] that needs no files: a token is about four bytes.
type roughTokens struct{}

func (roughTokens) Ends(text string) (ends []int) {
	for end := 0; end < len(text); {
		end = min(end+4, len(text))
		for end < len(text) && !utf8.RuneStart(text[end]) {
			end++
		}
		ends = append(ends, end)
	}
	return ends
}

func (r roughTokens) Count(text string) int { return len(r.Ends(text)) }

func (r roughTokens) Encode(dst []int32, text string, _ [][2]int) []int32 {
	return append(dst, make([]int32, r.Count(text))...)
}

func (roughTokens) EncodePrefix(string, [][2]int) ([]int32, int) { return nil, 0 }
