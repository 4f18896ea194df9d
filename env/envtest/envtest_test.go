package envtest_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/env/envtest"
	"github.com/memroll/memroll/task"
)

// counter asks for the numbers 0, 1 and 2 in turn. It is sound unless it has a fault.
type counter struct {
	fault    string
	calls    *atomic.Int64 // shared by all attempts
	turn     int
	observed int
	last     string
}

func (c *counter) Observe(context.Context) (string, error) {
	c.observed++
	switch c.fault {
	case "shares state":
		return fmt.Sprint(c.calls.Add(1)), nil
	case "moves on when observed":
		return fmt.Sprint(c.observed), nil
	case "echoes without a limit":
		return "You said " + c.last, nil
	}
	return fmt.Sprint("Say ", c.turn), nil
}

func (c *counter) Step(_ context.Context, move env.Move) (reward float64, done bool, err error) {
	n, notANumber := strconv.Atoi(move.Text)
	if n == c.turn && notANumber == nil {
		reward = 1
	}
	c.turn, c.last = c.turn+1, move.Text
	switch {
	case c.fault == "fails on a bad move":
		err = notANumber
	case c.fault == "divides by zero" && move.Text == "":
		reward = math.NaN()
	case c.fault == "pays by chance" && reward == 0:
		reward = float64(c.calls.Add(1))
	case c.fault == "pays too little":
		reward /= 2
	}
	return reward, c.turn == 3 && c.fault != "never ends", err
}

func (c *counter) Close() error {
	if c.fault == "cannot close early" && c.turn < 3 {
		return errors.New("still running")
	}
	return nil
}

// recorder keeps what would fail a test.
type recorder struct {
	testing.TB
	said string
}

func (r *recorder) Error(args ...any) { r.said += fmt.Sprint(args...) }

func TestTheContractCatchesEachFault(t *testing.T) {
	for fault, want := range map[string]string{
		"":                       "",
		"shares state":           "two prompts",
		"moves on when observed": "two prompts",
		"echoes without a limit": "raise env.chunk_tokens",
		"fails on a bad move":    "caused an error",
		"divides by zero":        "reward is NaN",
		"pays by chance":         "gave the rewards",
		"pays too little":        "earns 1.5, not 3",
		"never ends":             "done is false",
		"cannot close early":     "still running",
	} {
		calls, r, config := new(atomic.Int64), &recorder{TB: t}, env.DefaultConfig()
		config.ChunkTokens = 32
		kind := env.Kind{MaxMoves: 5, New: func(task.View) (env.Environment, error) { return &counter{fault: fault, calls: calls}, nil }}
		envtest.Run(r, envtest.Case{
			Environments: env.Kinds{"counter": kind}, Config: &config, Task: task.View{Env: "counter"},
			Solution: []string{"<action>0</action>", "<action>1</action>", "<action>2</action>"}, Reward: 3,
		})
		if !strings.Contains(r.said, want) || want == "" && r.said != "" {
			t.Errorf("an environment that %s: got %q, want %q", fault, r.said, want)
		}
	}
}
