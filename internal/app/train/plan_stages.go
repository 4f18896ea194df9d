package train

import (
	"cmp"
	"fmt"

	"github.com/memroll/memroll/internal/wire"
)

// StagePlan is one stage of a [Plan]. Its batches lie between First and Last,
// wherever the levels are reached. If First is above Last, it has none.
type StagePlan struct {
	Tasks int    `json:"tasks"`
	Until string `json:"until"`
	First int    `json:"earliest_batch"`
	Last  int    `json:"latest_batch"`
	// Batch is the cost of one batch.
	Batch Cost `json:"batch"`
	// These are for held-out tasks of its own.
	MostEvaluations int  `json:"most_evaluations"`
	Evaluation      Cost `json:"evaluation"`
}

func (s StagePlan) String() string {
	if s.First > s.Last {
		return fmt.Sprintf("%d tasks, not reached", s.Tasks)
	}
	return fmt.Sprintf("%d tasks, %s, within batches %d to %d; %d to %d policy calls a batch", s.Tasks, s.Until, s.First, s.Last, s.Batch.LeastCalls, s.Batch.MostCalls)
}

// addStages plans each stage, and bounds the rollouts of them all.
func (p *Plan) addStages(in *inputs, prompts *wire.Prompts) (err error) {
	c := in.config
	if err := in.checkFit(prompts, c.Policy.ContextTokens); err != nil {
		return err
	}
	size, earliestEnd := c.Rollout.GroupsPerBatch, 0
	for i, s := range in.stages {
		end := cmp.Or(s.UntilBatch, open)
		plan := StagePlan{Tasks: s.tasks.Len(), Until: s.Until(), First: earliestEnd + 1, Last: min(end, p.Batches)}
		if s.UntilReward != nil {
			every, ahead := c.Eval.Every, 1+c.Train.MaxStaleness
			firstVersion := (earliestEnd + every - 1) / every * every
			if lastVersion := min(end-ahead-1, p.Batches); s.heldOut != in.heldOut && firstVersion <= lastVersion {
				plan.MostEvaluations = 1 + (lastVersion-firstVersion)/every
				plan.Evaluation, err = in.cost(prompts, s.heldOut, s.heldOut.Len(), plan.MostEvaluations*c.Eval.Repeats)
			}
			end = min(end, firstVersion+ahead)
		}
		earliestEnd = max(earliestEnd, end)
		batches := max(1, plan.Last-plan.First+1)
		all, costErr := in.cost(prompts, s.tasks, batches*size, c.Rollout.GroupSize)
		if err := cmp.Or(err, costErr); err != nil {
			return in.within(i, err)
		}
		perBatch := func(n, _ int64) int64 { return (n + int64(batches)/2) / int64(batches) }
		plan.Batch = all.combine(all, perBatch, perBatch)
		p.Stages = append(p.Stages, plan)
		p.Rollouts.Measured += all.Measured
	}
	last := p.Stages[len(p.Stages)-1]
	p.Passes = float64(max(0, last.Last-last.First+1)*size) / float64(last.Tasks)
	p.boundRollouts()
	return nil
}

// boundRollouts takes for each batch the cheapest and the dearest of the stages that it may be in.
func (p *Plan) boundRollouts() {
	for first := 1; first <= p.Batches; {
		var each *Cost
		last := p.Batches // up to which the same stages are possible
		for _, s := range p.Stages {
			switch {
			case s.First > first:
				last = min(last, s.First-1)
			case s.Last >= first:
				last = min(last, s.Last)
				each = new(s.Batch.combine(*cmp.Or(each, &s.Batch), func(a, b int64) int64 { return min(a, b) }, func(a, b int64) int64 { return max(a, b) }))
			}
		}
		add := func(sum, n int64) int64 { return sum + n*int64(last-first+1) }
		p.Rollouts, first = p.Rollouts.combine(*each, add, add), last+1
	}
}

// combine joins the lower bounds of two costs with least, and the upper ones with most.
func (c Cost) combine(o Cost, least, most func(a, b int64) int64) Cost {
	c.Trajectories = least(c.Trajectories, o.Trajectories)
	c.LeastCalls = least(c.LeastCalls, o.LeastCalls)
	c.LeastPromptTokens = least(c.LeastPromptTokens, o.LeastPromptTokens)
	c.MostCalls = most(c.MostCalls, o.MostCalls)
	c.MostPromptTokens = most(c.MostPromptTokens, o.MostPromptTokens)
	c.MostCompletionTokens = most(c.MostCompletionTokens, o.MostCompletionTokens)
	c.MostWebCalls = most(c.MostWebCalls, o.MostWebCalls)
	c.LeastAnswererCalls = least(c.LeastAnswererCalls, o.LeastAnswererCalls)
	c.MostAnswererCalls = most(c.MostAnswererCalls, o.MostAnswererCalls)
	return c
}
