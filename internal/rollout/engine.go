// Package rollout samples and scores groups of trajectories.
//
// Its invariant: every group that is started is accounted for exactly once, as
// a whole group or as an error, and by then all of its calls have ended. Each
// trajectory runs at its own pace, with no barrier between steps, members or
// groups. A failure of a server is never a reward.
package rollout

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/hooks"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// Options are the parts and settings of an [Engine].
type Options struct {
	Env    *env.Env
	Policy *replicas.Pool
	// Request has the fields that all requests share.
	Request llm.Request
	// Chat, if set, sends prompts as text, with their data escaped by it.
	Chat func(string) string
	// ContextTokens bounds prompt plus completion; 0 is no known bound.
	ContextTokens int
	// Answerer, unless nil, takes the answering steps from the policy.
	Answerer *Answerer

	Scorer reward.Scorer
	// Function, unless nil, gives a reward in place of the Scorer's.
	Function hooks.Function
	// Reward has the terms, the baseline and the credit.
	Reward reward.Settings

	Seed int64
	// GroupSize may be 1 for an evaluation, which then has no advantages.
	GroupSize int
	// Together is how many trajectories a trainer waits for at once; 0 without one.
	Together          int
	MemberAttempts    int
	TrajectoryTimeout time.Duration
	Log               *slog.Logger
}

// Budget returns how the context is shared out.
func (o *Options) Budget() Budget {
	return Budget{Context: o.ContextTokens, Completion: o.Request.Sampling.MaxTokens}
}

// Job is a task at its place in a run. The place decides the group's seeds.
type Job struct {
	Place int
	Task  task.Task
	// Replica, unless nil, is the one that a fleet's coordinator chose for it.
	Replica *int
	// Batch, unless nil, is that of [replicas.Urgency]: the one for which a trainer needs the group.
	Batch *atomic.Int64
}

func (j Job) groupID() string { return fmt.Sprintf("g%06d", j.Place) }

// Engine is safe for concurrent use.
type Engine struct {
	o Options
	// live bounds the unfinished trajectories. There are a few more than the
	// requests allowed, so that a free slot always finds a request waiting, and
	// few enough that a group's prefix is still cached when its members come.
	// For a trainer there is a whole batch: a long task that began last would
	// end alone, and the order of requests then keeps a group's members together.
	live *semaphore.Weighted
	// open bounds the groups that hold memory while they wait for a last member.
	open *semaphore.Weighted
	// outOfMoves tells the user once that the limit on moves ends episodes.
	outOfMoves sync.Once
}

// awaitingFunction is the room for trajectories whose groups wait for a user's
// function, which may take far longer than the policy did.
const awaitingFunction = 4096

// mostTogether bounds the unfinished trajectories, and so the memory, for each request allowed.
const mostTogether = 4

// New returns an engine.
func New(o Options) *Engine {
	slots := o.Policy.Concurrency
	live := max(slots, min(o.Together, mostTogether*slots)) + slots/8 + o.GroupSize
	if o.Answerer != nil {
		live += o.Answerer.Pool.Concurrency // or those that wait for it would idle the policy
	}
	open := 3 * live
	if o.Function != nil {
		open += awaitingFunction
	}
	return &Engine{o: o, live: semaphore.NewWeighted(int64(live)), open: semaphore.NewWeighted(int64(open/o.GroupSize + 1))}
}

// Start waits until there is room for a group and starts it. Unless Start
// fails, done is called once, from another goroutine, with the scored group or
// the error that ended it: [fault.Isolated] if other tasks may still succeed.
func (e *Engine) Start(ctx context.Context, job Job, done func(trajectory.Group, error)) error {
	if err := e.open.Acquire(ctx, 1); err != nil {
		return context.Cause(ctx)
	}
	if err := e.live.Acquire(ctx, int64(e.o.GroupSize)); err != nil {
		e.open.Release(1)
		return context.Cause(ctx)
	}
	session := e.o.Policy.NewSession(e.o.GroupSize)
	if job.Replica != nil {
		session.MoveTo(*job.Replica)
	}
	go func() {
		defer e.open.Release(1)
		done(e.group(ctx, job, session))
	}()
	return nil
}

// Group is [Engine.Start] for a caller that waits.
func (e *Engine) Group(ctx context.Context, job Job) (g trajectory.Group, err error) {
	finished := make(chan struct{})
	if err := e.Start(ctx, job, func(got trajectory.Group, failure error) {
		g, err = got, failure
		close(finished)
	}); err != nil {
		return trajectory.Group{}, err
	}
	<-finished
	return g, err
}

func (e *Engine) group(ctx context.Context, job Job, session *replicas.Session) (trajectory.Group, error) {
	prepare := sync.OnceValues(func() (*env.Task, error) { return e.o.Env.Prepare(job.Task.View()) })
	encoded := hooks.NewTask(job.Task)
	attempts := make([]attempt, e.o.GroupSize)
	// The first member to fail for good cancels the others' calls.
	members, ctx := errgroup.WithContext(ctx)
	for i := range attempts {
		members.Go(func() error {
			leave := sync.OnceFunc(func() { session.Leave(); e.live.Release(1) })
			defer leave()
			prepared, err := prepare()
			if err != nil {
				return err
			}
			m := member{Options: &e.o, job: job, index: i, task: prepared, session: session}
			err = m.retry(ctx, func(ctx context.Context) (err error) {
				attempts[i], err = m.episode(ctx)
				return err
			})
			if err != nil {
				return err
			}
			if attempts[i].OutOfMoves {
				e.outOfMoves.Do(func() { e.o.Log.Info(OutOfMovesNote(job.Task.ID)) })
			}
			leave() // the policy has room for others while a judge or a function works
			return m.score(ctx, encoded, &attempts[i])
		})
	}
	if err := members.Wait(); err != nil {
		return trajectory.Group{}, err
	}
	return e.assemble(job, attempts)
}
