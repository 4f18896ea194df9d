package service

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/rollout"
	"github.com/memroll/memroll/trajectory"
)

// episode is an attempt at a task whose steps come in requests, any of which
// may come twice.
type episode struct {
	*env.Episode
	task preparedTask
	// record is what the reward is computed from.
	record trajectory.Trajectory
	steps  int // applied so far
	// last is what the latest step did, and lastText the digest of its completion.
	last     *env.Result
	lastText digest
	reward   *float64 // once done and scored
	// overflowed says that the memory filled the context, which ended the episode.
	overflowed bool
	// failure is the environment's. No request gets past it.
	failure error
}

// end closes the environment once it has ended or failed, so that it holds
// nothing until the caller deletes it. err is that of the last call to it.
func (e *episode) end(err error) error {
	if e.Lost() == nil && !e.over() {
		return err
	}
	if lost := cmp.Or(e.Lost(), e.Close()); lost != nil {
		e.failure = refuse(http.StatusGone, "environment_failed", "the environment failed, so this episode has no reward; start another: %v", lost)
	}
	return e.failure
}

func (e *episode) over() bool { return e.Done() || e.overflowed }

// due returns the turn that is due, unless it finds the episode over.
func (e *episode) due(ctx context.Context, b rollout.Budget) (t rollout.Turn, err error) {
	if e.failure != nil || e.over() {
		return t, e.failure
	}
	t, e.overflowed, err = b.Turn(ctx, e.Episode, e.steps)
	if err != nil {
		return t, e.end(fmt.Errorf("cannot build the observation of step %d: %w", e.steps, err))
	}
	if e.steps > 0 {
		e.record.Steps[e.steps-1].Reward += t.Forfeit
	}
	return t, e.end(nil)
}

// repeats reports whether a request is the latest step over again. It refuses
// any other that is not the step due.
func (e *episode) repeats(step int, completion string) (bool, error) {
	conflict := func(format string, args ...any) (bool, error) {
		return false, refuse(http.StatusConflict, "wrong_step", format, args...)
	}
	switch latest := e.last != nil && step == e.steps-1; {
	case latest && sha256.Sum256([]byte(completion)) == e.lastText:
		return true, nil
	case latest:
		return conflict("step %d was already taken with another completion", step)
	case e.over():
		return conflict("the episode ended after step %d", e.steps-1)
	case step != e.steps:
		return conflict("step %d is due, not step %d", e.steps, step)
	}
	return false, nil
}

// apply takes the step that is due. Only reward terms and a function need the whole of it on record.
func (e *episode) apply(ctx context.Context, turn rollout.Turn, completion string, ids []int32, whole bool) error {
	result, err := e.StepContext(ctx, completion)
	if err != nil {
		return e.end(err)
	}
	step := rollout.Step{Turn: turn, Completion: completion, Result: result}.Record(e.task.Task)
	if whole {
		step.PromptIDs, step.CompletionIDs = turn.AppendIDs(nil), ids
	} else {
		step = trajectory.Step{QuestionID: step.QuestionID, Prediction: step.Prediction, Reward: step.Reward}
	}
	e.record.Steps = append(e.record.Steps, step)
	e.steps++
	e.last, e.lastText = &result, sha256.Sum256([]byte(completion))
	return e.end(nil)
}
