package rollout

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/hooks"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/task"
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

// retry repeats work whose own retries ran out, and decides whom its last
// failure concerns: this task, or the whole run. Only the time of the attempt
// that succeeds goes on the context's clock.
func (m member) retry(ctx context.Context, work func(context.Context) error) error {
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
		m.Log.Warn(fmt.Sprintf("redoing member %d of task %s: %v", m.index, m.job.Task.ID, err), progress.Routine)
	}
}

func (m member) episode(ctx context.Context) (attempt, error) {
	ep := m.task.Reset()
	var replies []replicas.Sampled
	var version int64 // the answerer's steps repeat the policy's, so they change no staleness
	sample := func(ctx context.Context, t Turn) (string, error) {
		if m.byAnswerer(t) {
			reply, err := m.answer(ctx, t)
			replies = append(replies, replicas.Sampled{Reply: reply, Version: version})
			return reply.Text, err
		}
		if m.job.Batch != nil {
			ctx = replicas.WithUrgency(ctx, replicas.Urgency{Batch: m.job.Batch, MovesLeft: ep.MovesLeft()})
		}
		reply, err := m.Sample(ctx, m.session, m.request(t))
		version = reply.Version
		replies = append(replies, reply)
		return reply.Text, err
	}
	played, err := Loop{Budget: m.Budget(), Policy: sample}.Play(ctx, ep)
	if err := cmp.Or(err, ep.Close()); err != nil {
		return attempt{}, err
	}
	a := attempt{Trajectory: trajectory.Trajectory{Overflowed: played.Overflowed, OutOfMoves: ep.OutOfMoves()}}
	for i, s := range played.Steps {
		step, reply := s.Record(m.job.Task), replies[i]
		step.PolicyVersion, step.Seed = reply.Version, m.seed(s.Turn)
		step.CompletionIDs, step.Logprobs, step.FinishReason = reply.IDs, reply.Logprobs, reply.FinishReason
		if m.byAnswerer(s.Turn) {
			step.ByAnswerer, step.MaxTokens = true, m.Answerer.Request.Sampling.MaxTokens
		}
		a.Steps, a.prompts = append(a.Steps, step), append(a.prompts, s.Observation)
	}
	if m.Reward.NeedDetails() || m.Function != nil || !task.BuiltIn(m.job.Task.Env) {
		a.Details = Details(m.task, ep)
	}
	return a, nil
}

// score repeats only the stage that failed, and never the episode: to sample
// until the function gives a reward would hide the trajectories that break it.
func (m member) score(ctx context.Context, t *hooks.Task, a *attempt) error {
	err := m.retry(ctx, func(ctx context.Context) error { return m.Scorer.Grade(ctx, m.job.Task, &a.Trajectory) })
	if err != nil || m.Function == nil {
		return err
	}
	graded := hooks.Attempt{Trajectory: &a.Trajectory, Origin: &hooks.Origin{GroupID: m.job.groupID(), Place: m.job.Place, Member: m.index}}
	for _, prompt := range a.prompts {
		graded.PromptTokens = append(graded.PromptTokens, prompt.Len())
	}
	return m.retry(ctx, func(ctx context.Context) error { return t.Reward(ctx, m.Function, m.Reward, graded) })
}

func (m member) byAnswerer(t Turn) bool {
	return m.Answerer != nil && t.Phase == trajectory.PhaseAnswer
}

func (m member) seed(t Turn) int64 { return Seed(m.Seed, m.job.Place, m.index, t.Number) }

func (m member) request(t Turn) llm.Request {
	req := m.Request
	req.Seed, req.Sampling.MaxTokens = m.seed(t), t.MaxTokens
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

// Solo is a member outside any group, for a memory system. It has a member's
// requests and retries, and no task, golds or reward.
type Solo struct{ m member }

// Solo returns the member with that index at a place in the run.
func (o *Options) Solo(place, index int) Solo {
	return Solo{member{Options: o, job: Job{Place: place, Task: task.Task{ID: fmt.Sprint("number ", place+1)}}, index: index}}
}

// Request returns what the member sends for a turn.
func (s Solo) Request(t Turn) llm.Request { return s.m.request(t) }

// Do runs work on a session of its own, and again from the start if it fails in a
// way that may pass. The error is [fault.Isolated] if other tasks may still succeed.
func (s Solo) Do(ctx context.Context, work func(context.Context, *replicas.Session) error) error {
	return s.m.retry(ctx, func(ctx context.Context) error {
		session := s.m.Policy.NewSession(1)
		defer session.Leave()
		return work(ctx, session)
	})
}
