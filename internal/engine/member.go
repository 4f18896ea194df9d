package engine

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/client"
	"github.com/memroll/memroll/internal/outage"
	"github.com/memroll/memroll/internal/replicas"
	"github.com/memroll/memroll/trajectory"
)

// TaskError says that one task gave no group although the servers work.
type TaskError struct{ Err error }

func (e *TaskError) Error() string { return e.Err.Error() }
func (e *TaskError) Unwrap() error { return e.Err }

// OverflowError says that a prompt leaves no room for a reply. It comes from
// our own count, before anything is sent.
type OverflowError struct{ Prompt, Context int }

func (e *OverflowError) Error() string {
	return fmt.Sprintf("a prompt of %d tokens leaves no room for a whole reply in a context of %d", e.Prompt, e.Context)
}

// member is one of a group's trajectories in the making.
type member struct {
	*Options
	job   Job
	index int
	task  *env.Task
	seat  *replicas.Seat
}

// attempt is a trajectory whose prompts are still held as observations, which
// share their ids with the other members'.
type attempt struct {
	trajectory.Trajectory
	prompts []env.Observation
}

func (m member) play(ctx context.Context) (a attempt, err error) {
	err = m.persist(ctx, func() error {
		a, err = m.episode(ctx)
		return err
	})
	return a, err
}

func (m member) score(ctx context.Context, predictions map[string]string) (score float64, err error) {
	err = m.persist(ctx, func() error {
		score, err = m.Scorer.Score(ctx, m.job.Task, predictions)
		return err
	})
	return score, err
}

// persist repeats work whose own retries ran out, and decides whom its last
// failure concerns: this task, or the whole run.
func (m member) persist(ctx context.Context, work func() error) error {
	for n := 1; ; n++ {
		err := work()
		_, down := errors.AsType[*outage.Error](err)
		_, overflow := errors.AsType[*OverflowError](err)
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case down || client.KindOf(err) == client.Fatal:
			return err
		case overflow || client.KindOf(err) == client.Rejected || n >= m.MemberAttempts:
			return &TaskError{fmt.Errorf("member %d: %w", m.index, err)}
		}
		m.Log.Warn(fmt.Sprintf("redoing member %d of task %s: %v", m.index, m.job.Task.ID, err))
	}
}

func (m member) episode(ctx context.Context) (attempt, error) {
	var a attempt
	var inCalls time.Duration
	for ep := m.task.Reset(); !ep.Done(); {
		o, err := ep.Observe(ctx)
		if err != nil {
			return a, err
		}
		req, err := m.request(o, len(a.Steps))
		if err != nil {
			return a, err
		}
		reply, err := m.seat.SampleWithin(ctx, req, m.TrajectoryTimeout-inCalls)
		if errors.Is(err, replicas.ErrOutOfTime) {
			return a, fmt.Errorf("its policy calls took more than rollout.trajectory_timeout, %v", m.TrajectoryTimeout)
		} else if err != nil {
			return a, err
		}
		inCalls += reply.Took
		result, err := ep.Step(reply.Text)
		if err != nil {
			return a, err
		}
		step := trajectory.Step{
			Phase: o.Phase, PolicyVersion: reply.Version, Seed: req.Seed, MaxTokens: req.Sampling.MaxTokens,
			CompletionIDs: reply.IDs, Logprobs: reply.Logprobs, Completion: reply.Text, FinishReason: reply.FinishReason,
			Actions: result.Actions, Retrieved: o.Retrieved, StoreSize: result.StoreSize,
		}
		if o.Phase == trajectory.PhaseRead {
			step.Chunk = o.Index
		} else {
			step.QuestionID, step.Prediction = m.job.Task.Questions[o.Index].ID, result.Answer
		}
		a.Steps, a.prompts = append(a.Steps, step), append(a.prompts, o)
	}
	return a, nil
}

// request budgets prompt and completion together. A long memory shortens the
// completion's budget; it does not cut the prompt.
func (m member) request(o env.Observation, step int) (client.Request, error) {
	req := m.Request
	req.Seed = Seed(m.Seed, m.job.Place, m.index, step)
	if m.ContextTokens > 0 {
		room := m.ContextTokens - o.Len()
		if room < 1 {
			return req, &OverflowError{Prompt: o.Len(), Context: m.ContextTokens}
		}
		// Only the policy's own memory may shorten its reply, never the task.
		if room < req.Sampling.MaxTokens && m.task != nil {
			if size, err := m.task.Size(); err == nil && size.Longest+req.Sampling.MaxTokens > m.ContextTokens {
				return req, &OverflowError{Prompt: size.Longest, Context: m.ContextTokens}
			}
		}
		req.Sampling.MaxTokens = min(req.Sampling.MaxTokens, room)
	}
	if m.Chat != nil {
		req.System, req.User = o.Messages(m.Chat)
	} else {
		req.PromptIDs = o.AppendIDs(nil)
	}
	return req, nil
}

// Seed returns the seed of one request: the first 63 bits of the SHA-256 of
// the four numbers, each as 8 big-endian bytes. Seeds are hashed because
// servers derive further ones by counting up from them.
func Seed(run int64, place, member, step int) int64 {
	var b [32]byte
	for i, n := range []int64{run, int64(place), int64(member), int64(step)} {
		binary.BigEndian.PutUint64(b[8*i:], uint64(n))
	}
	sum := sha256.Sum256(b[:])
	return int64(binary.BigEndian.Uint64(sum[:]) >> 1)
}
