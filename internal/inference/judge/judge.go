// Package judge asks a language model whether an answer is right. It knows
// nothing of rewards or trajectories.
package judge

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/memroll/memroll/internal/inference/remote"
	"github.com/memroll/memroll/task"
)

// ErrNoVerdict is in the error of a judge that replied, but with no verdict that can be read.
var ErrNoVerdict = errors.New("the judge twice gave no verdict")

// Judge is a reward.Judge. It is safe for concurrent use. Members that give one
// answer get one verdict, and pay for it once.
type Judge struct {
	chat     func(ctx context.Context, prompt string) (string, error)
	verdicts *remote.Batcher[bool]
}

// New returns a judge that asks through chat, which sends one user message and
// returns the reply's text. Deadlines, retries and a bound on concurrent calls
// are chat's to provide.
func New(chat func(ctx context.Context, prompt string) (string, error)) *Judge {
	j := &Judge{chat: chat}
	j.verdicts = remote.NewBatcher(j.ask, remote.BatcherOptions{MaxBatch: 1, InFlight: math.MaxInt, Cached: 1 << 16})
	return j
}

// Correct reports whether prediction answers q or, if q is unanswerable,
// abstains. A reply that holds no verdict is asked for again once, and is then
// an error.
func (j *Judge) Correct(ctx context.Context, q task.Question, prediction string) (bool, error) {
	correct, err := j.verdicts.Get(ctx, []string{Prompt(q, prediction)})
	return err == nil && correct[0], err
}

// ask takes a batch of one prompt.
func (j *Judge) ask(ctx context.Context, prompts []string) ([]bool, error) {
	var reply string
	// At temperature 0 the same prompt would only get the same reply.
	for _, p := range []string{prompts[0], prompts[0] + reminder} {
		err := ctx.Err()
		if err == nil {
			reply, err = j.chat(ctx, p)
		}
		if err != nil {
			return nil, err
		}
		if correct, ok := verdict(reply); ok {
			return []bool{correct}, nil
		}
	}
	return nil, fmt.Errorf("%w, the second time replying %.80q; "+
		"use a model that follows instructions, and allow it enough tokens to finish thinking", ErrNoVerdict, reply)
}
