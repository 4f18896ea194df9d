package rollout

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/trajectory"
)

// member is one of a group's trajectories in the making.
type member struct {
	*Options
	job     Job
	index   int
	task    *env.Task
	session *replicas.Session
}

// attempt is a trajectory whose prompts are still held as observations, which
// share their ids with the other members'.
type attempt struct {
	trajectory.Trajectory
	prompts []env.Observation
}

func (m member) play(ctx context.Context) (a attempt, err error) {
	err = m.persist(ctx, func(ctx context.Context) error {
		a, err = m.episode(ctx)
		return err
	})
	return a, err
}

func (m member) score(ctx context.Context, predictions map[string]string) (score float64, err error) {
	err = m.persist(ctx, func(ctx context.Context) error {
		score, err = m.Scorer.Score(ctx, m.job.Task, predictions)
		return err
	})
	return score, err
}

// persist repeats work whose own retries ran out, and decides whom its last
// failure concerns: this task, or the whole run. Only the time of the attempt
// that succeeds goes on the context's clock.
func (m member) persist(ctx context.Context, work func(context.Context) error) error {
	for n := 1; ; n++ {
		timed := WithClock(ctx, Spent(ctx))
		err := work(timed)
		switch {
		case err == nil:
			advance(ctx, Spent(timed))
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case fault.IsFatal(err) || errors.Is(err, fault.ErrTooLong):
			return err
		case fault.IsIsolated(err) || n >= m.MemberAttempts:
			return fault.Errorf(fault.Isolated, "member %d: %w", m.index, err)
		}
		m.Log.Warn(fmt.Sprintf("redoing member %d of task %s: %v", m.index, m.job.Task.ID, err))
	}
}

func (m member) episode(ctx context.Context) (attempt, error) {
	var a attempt
	sample := func(ctx context.Context, t Turn) (string, error) {
		req := m.request(t)
		reply, err := m.Sample(ctx, m.session, req)
		a.Steps = append(a.Steps, trajectory.Step{
			Phase: t.Phase, Retrieved: t.Retrieved, PolicyVersion: reply.Version, Seed: req.Seed, MaxTokens: t.MaxTokens,
			CompletionIDs: reply.IDs, Logprobs: reply.Logprobs, Completion: reply.Text, FinishReason: reply.FinishReason,
		})
		return reply.Text, err
	}
	played, err := Loop{Budget: m.Budget(), Policy: sample}.Play(ctx, m.task.Reset())
	if err != nil {
		return attempt{}, err
	}
	for i, s := range played.Steps {
		step := &a.Steps[i]
		step.Actions, step.StoreSize = s.Actions, s.StoreSize
		if s.Phase == trajectory.PhaseRead {
			step.Chunk = s.Index
		} else {
			step.QuestionID, step.Prediction = m.job.Task.Questions[s.Index].ID, s.Answer
		}
		a.prompts = append(a.prompts, s.Observation)
	}
	a.Overflowed = played.Overflowed
	return a, nil
}

func (m member) request(t Turn) llm.Request {
	req := m.Request
	req.Seed, req.Sampling.MaxTokens = Seed(m.Seed, m.job.Place, m.index, t.Number), t.MaxTokens
	if m.Chat != nil {
		req.System, req.User = t.Messages(m.Chat)
	} else {
		req.PromptIDs = t.AppendIDs(nil)
	}
	return req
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
