// Package judge asks a language model whether an answer is right. It knows
// nothing of servers: it is given a function that sends one prompt.
package judge

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/memroll/memroll/task"
)

// ErrNoVerdict is in the error of a judge that replied, but with no verdict that can be read.
var ErrNoVerdict = errors.New("the judge twice gave no verdict")

const cachedVerdicts = 1 << 16

type key [sha256.Size]byte

// Judge is a reward.Judge. It is safe for concurrent use.
//
// Its invariant: a prompt has at most one call that anyone waits for, and that
// call runs exactly as long as someone does. So members that give one answer
// get one verdict and pay for it once. Failures are not remembered.
type Judge struct {
	chat func(ctx context.Context, prompt string) (string, error)

	mu       sync.Mutex
	verdicts *simplelru.LRU[key, bool]
	calls    map[key]*call
}

type call struct {
	waiters int // guarded by Judge.mu
	cancel  context.CancelFunc
	done    chan struct{} // closed once correct and err are set
	correct bool
	err     error
}

// New returns a judge that asks through chat, which sends one user message and
// returns the reply's text. Deadlines and retries are chat's to provide.
func New(chat func(ctx context.Context, prompt string) (string, error)) *Judge {
	verdicts, _ := simplelru.NewLRU[key, bool](cachedVerdicts, nil) // fails only for a size below 1
	return &Judge{chat: chat, verdicts: verdicts, calls: map[key]*call{}}
}

// Correct reports whether prediction answers q or, if q is unanswerable,
// abstains. A reply that holds no verdict is asked for again once, and is then
// an error.
func (j *Judge) Correct(ctx context.Context, q task.Question, prediction string) (bool, error) {
	if err := ctx.Err(); err != nil {
		return false, err
	}
	prompt := Prompt(q, prediction)
	k := key(sha256.Sum256([]byte(prompt)))

	j.mu.Lock()
	if correct, ok := j.verdicts.Get(k); ok {
		j.mu.Unlock()
		return correct, nil
	}
	c := j.calls[k]
	if c == nil {
		c = j.start(ctx, k, prompt)
	}
	c.waiters++
	j.mu.Unlock()

	select {
	case <-c.done:
		return c.correct, c.err
	case <-ctx.Done():
		j.leave(k, c)
		return false, ctx.Err()
	}
}

// start needs j.mu held. The call is detached from ctx, as others may join it.
func (j *Judge) start(ctx context.Context, k key, prompt string) *call {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	c := &call{cancel: cancel, done: make(chan struct{})}
	j.calls[k] = c
	go func() {
		defer cancel()
		c.correct, c.err = j.ask(ctx, prompt)

		j.mu.Lock()
		defer j.mu.Unlock()
		if j.calls[k] == c {
			delete(j.calls, k)
			if c.err == nil {
				j.verdicts.Add(k, c.correct)
			}
		}
		close(c.done)
	}()
	return c
}

func (j *Judge) leave(k key, c *call) {
	j.mu.Lock()
	defer j.mu.Unlock()
	c.waiters--
	if c.waiters == 0 && j.calls[k] == c {
		delete(j.calls, k)
		c.cancel()
	}
}

func (j *Judge) ask(ctx context.Context, prompt string) (bool, error) {
	var reply string
	// At temperature 0 the same prompt would only get the same reply.
	for _, p := range []string{prompt, prompt + reminder} {
		err := ctx.Err()
		if err == nil {
			reply, err = j.chat(ctx, p)
		}
		if err != nil {
			return false, err
		}
		if correct, ok := verdict(reply); ok {
			return correct, nil
		}
	}
	return false, fmt.Errorf("%w, the second time replying %.80q; "+
		"use a model that follows instructions, and allow it enough tokens to finish thinking", ErrNoVerdict, reply)
}
