package service

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/memroll/memroll/internal/hooks"
	"github.com/memroll/memroll/internal/platform/outage"
	"github.com/memroll/memroll/internal/rollout"
)

func (s *service) reset(r *http.Request) (reply, error) {
	var body struct {
		Task json.RawMessage `json:"task"`
	}
	if err := s.read(r, &body); err != nil {
		return reply{}, err
	}
	e, err := s.environments.open(body.Task, func() (preparedTask, error) { return s.prepare(body.Task) })
	if err != nil {
		return reply{}, err
	}
	defer s.environments.release(e)
	result, err := s.show(r.Context(), http.StatusCreated, e)
	if err == nil {
		err = r.Context().Err()
	}
	if err != nil { // nobody will learn its id
		s.environments.close(e.id)
	}
	return result, err
}

// prepare holds a task to the rule of a group's members: only the policy's own
// memory may shorten its reply, never the task.
func (s *service) prepare(raw json.RawMessage) (p preparedTask, err error) {
	p.Task, err = s.task(raw)
	if err != nil {
		return p, err
	}
	p.encoded = hooks.NewTask(p.Task)
	p.prepared, err = s.env.Prepare(p.View())
	if err != nil {
		return p, err
	}
	return p, s.budget.Admit(p.prepared.Reset())
}

func (s *service) observe(r *http.Request) (reply, error) {
	e, err := s.environments.hold(r.Context(), r.PathValue("id"))
	if err != nil {
		return reply{}, err
	}
	defer s.environments.release(e)
	return s.show(r.Context(), http.StatusOK, e)
}

type stepRequest struct {
	Step       *int    `json:"step"`
	Completion *string `json:"completion"`
	// The pointers keep a null from passing for token 0.
	CompletionIDs []*int32 `json:"completion_ids"`
}

func (s *service) step(r *http.Request) (reply, error) {
	var body stepRequest
	if err := s.read(r, &body); err != nil {
		return reply{}, err
	}
	if body.Step == nil {
		return reply{}, badRequest(`"step" is missing; copy it from the reply that gave the observation`)
	}
	completion, ids, err := s.completion(body)
	if err != nil {
		return reply{}, err
	}
	e, err := s.environments.hold(r.Context(), r.PathValue("id"))
	if err != nil {
		return reply{}, err
	}
	defer s.environments.release(e)
	turn, err := e.due(r.Context(), s.budget)
	if err != nil {
		return reply{}, err
	}
	repeated, err := e.repeats(*body.Step, completion)
	if err != nil {
		return reply{}, err
	}
	if !repeated {
		// A caller that leaves must not cost the episode a step that is half taken.
		if err := e.apply(context.WithoutCancel(r.Context()), turn, completion, ids, s.shapesRewards()); err != nil {
			return reply{}, err
		}
		s.metrics.steps.Inc()
	}
	return s.show(r.Context(), http.StatusOK, e)
}

// shapesRewards reports whether a reward may depend on more than the answers.
func (s *service) shapesRewards() bool { return s.config.Reward.Terms != "" || s.hooks.Function != nil }

// completion gives ids for a text only if the reward may count them.
func (s *service) completion(body stepRequest) (text string, ids []int32, _ error) {
	if (body.Completion == nil) == (body.CompletionIDs == nil) {
		return "", nil, badRequest(`give either "completion" or "completion_ids"`)
	}
	if body.Completion != nil {
		if s.shapesRewards() {
			ids = s.prompts.Tokenizer.Encode(nil, *body.Completion, nil)
		}
		return *body.Completion, ids, nil
	}
	// An id above the vocabulary has no text but is no mistake: a model's output
	// layer is often padded beyond its tokenizer.
	ids = make([]int32, len(body.CompletionIDs))
	for i, id := range body.CompletionIDs {
		if id == nil || *id < 0 {
			return "", nil, badRequest(`"completion_ids[%d]" is null or negative; leave padding out`, i)
		}
		ids[i] = *id
	}
	return s.prompts.Tokenizer.Decode(ids), ids, nil
}

func (s *service) closeEnvironment(r *http.Request) (reply, error) {
	s.environments.close(r.PathValue("id"))
	return reply{status: http.StatusNoContent}, nil
}

// show retrieves for the next observation, or scores a finished episode. If
// that fails, the steps taken stand and a later request tries again.
func (s *service) show(ctx context.Context, status int, e *entry) (reply, error) {
	turn, err := e.due(ctx, s.budget)
	if err != nil {
		return reply{}, err
	}
	v := state{ID: e.id, Step: e.steps, Done: e.over(), Overflowed: e.overflowed, OutOfMoves: e.OutOfMoves(), Result: resultOf(e.last)}
	if !v.Done {
		v.Observation = s.observationOf(turn, e.task.Task)
	} else if e.reward == nil {
		if err := s.score(ctx, &e.episode); err != nil {
			return reply{}, err
		}
	}
	v.Reward, v.Terms = e.reward, map[string]float64{}
	if e.reward != nil {
		v.Score, v.Terms = new(e.record.Score()), termsOf(e.record)
	}
	return jsonReply(status, v)
}

// score gives a finished episode the reward that a group's member would get.
func (s *service) score(ctx context.Context, e *episode) error {
	e.record.Overflowed = e.overflowed
	if s.shapesRewards() {
		e.record.Details = rollout.Details(e.task.prepared, e.Episode)
	}
	err := s.scorer.Grade(ctx, e.task.Task, &e.record)
	if _, down := errors.AsType[*outage.Error](err); down {
		return err
	} else if err != nil {
		return serverFailed(fmt.Errorf("cannot score the episode: %w", err))
	}
	if f := s.hooks.Function; f != nil {
		if err := e.task.encoded.Reward(ctx, f, s.config.Reward, hooks.Attempt{Trajectory: &e.record}); err != nil {
			return err
		}
	}
	if err := s.config.Reward.AddTerms(e.task.Task, &e.record); err != nil {
		return err
	}
	e.reward = &e.record.Reward
	s.metrics.rewards.WithLabelValues("environment").Observe(*e.reward)
	return nil
}
