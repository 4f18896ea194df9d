package eval

import (
	"context"
	"fmt"
	"runtime"
	"sync/atomic"

	"github.com/memroll/memroll/internal/app/eval/diagnose"
	"github.com/memroll/memroll/internal/inference/backends"
	judging "github.com/memroll/memroll/internal/inference/judge"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/inference/weights"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/wire"
	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/task"
)

// byJudge is the value of eval.diagnose that has a model decide.
const byJudge = "judge"

// judge decides what is correct, by exact match if there is no model. It keeps
// each verdict under the judge's weights and the very prompt that it was sent.
type judge struct {
	scorer      reward.Scorer
	concurrency int

	model    judging.Model
	identity string
	label    string // its server's at the start; "" if it has none
	verdicts *journal

	// failuresLeft is how many failures it takes to give up on a judge that has given no verdict.
	failuresLeft atomic.Int64
	hasAnswered  atomic.Bool
}

type verdict struct {
	Yes bool `json:"yes"`
}

func newJudge(ctx context.Context, s *servers, f *folder) (_ *judge, err error) {
	j, c := &judge{scorer: wire.Scorer(&s.Config, s.judge), concurrency: runtime.GOMAXPROCS(0)}, s.Config.Judge
	j.scorer.Official = true
	if s.judge.Judge == nil {
		return j, nil
	}
	j.model, j.scorer.Judge, j.concurrency = s.judge, j, c.Concurrency
	j.failuresLeft.Store(int64(s.Config.Rollout.MaxFailures))
	j.identity, err = modelName(ctx, s.judge.Served)
	if err != nil {
		return nil, err
	}
	j.label, _ = backends.Open(j.model.Server, llm.Chat).Label(ctx) // most judges have none
	if label := replicas.Label(j.label); label != "" {
		j.identity += " labelled " + label
	}
	if weights.IsOurs(j.label) {
		return nil, fault.Inputf("the judge's server %s holds a checkpoint in place of its own model; restart it", j.model.Server)
	}
	j.verdicts, err = f.journal(verdictsFile)
	return j, err
}

// correct follows the reward's own rules for when the model is asked.
func (j *judge) correct(ctx context.Context, t task.Task, q task.Question, prediction string) (bool, error) {
	t.Questions = []task.Question{q}
	score, err := j.scorer.Score(ctx, t, map[string]string{q.ID: prediction})
	return score == 1, err
}

// Correct makes j a [reward.Judge].
func (j *judge) Correct(ctx context.Context, q task.Question, prediction string) (bool, error) {
	return j.remember(ctx, judging.Prompt(q, prediction), func() (bool, error) { return j.model.Correct(ctx, q, prediction) })
}

// agrees puts a question of the diagnosis to the model.
func (j *judge) agrees(ctx context.Context, prompt string) (bool, error) {
	return j.remember(ctx, prompt, func() (bool, error) {
		reply, err := j.model.Ask(ctx, prompt)
		yes, ok := diagnose.Yes(reply)
		if err == nil && !ok {
			err = fmt.Errorf("the judge said neither yes nor no, but %.80q", reply)
		}
		return yes, err
	})
}

func (j *judge) remember(ctx context.Context, prompt string, ask func() (bool, error)) (bool, error) {
	key := digest([]string{j.identity, prompt})
	if v, err := get[verdict](j.verdicts, key); err != nil {
		return false, err
	} else if v != nil {
		j.hasAnswered.Store(true)
		return v.Yes, nil
	}
	yes, err := ask()
	if err != nil {
		if j.failuresLeft.Add(-1) <= 0 && !j.hasAnswered.Load() {
			return false, fault.Errorf(fault.Fatal, "the judge keeps failing and has given no verdict, so the answers are kept unscored: %w", err)
		}
		return false, fault.Isolate(err)
	}
	j.hasAnswered.Store(true)
	if err := j.checkLabel(ctx); err != nil {
		return false, err
	}
	return yes, j.verdicts.put(key, verdict{yes})
}

// checkLabel fails if other weights may have given a verdict.
func (j *judge) checkLabel(ctx context.Context) error {
	if j.label == "" {
		return nil
	}
	label, err := backends.Open(j.model.Server, llm.Chat).Label(ctx)
	if err != nil {
		return fault.Isolate(err)
	}
	if replicas.Label(label) != replicas.Label(j.label) {
		return fault.Errorf(fault.Fatal, "the judge's server %s now holds other weights, labelled %.100q; the answers are kept, so run the command again once its own are back", j.model.Server, label)
	}
	return nil
}
