// Package hooks joins a user's own reward and environment to a rollout. It knows
// what they are given and what they return, and not where their code runs.
package hooks

import (
	"context"
	"encoding/json"

	"github.com/memroll/memroll/internal/hooks/python"
)

// Function is a user's reward: in Python, on a server, or on a fleet's coordinator.
type Function interface {
	// Reward is [python.Function.Reward].
	Reward(ctx context.Context, a python.Argument) (json.RawMessage, error)
}

// Class is a user's environment: in Python, or on a fleet's coordinator.
type Class interface {
	About() python.About
	// Reset is [python.Class.Reset].
	Reset(ctx context.Context, taskID string, task []byte) (_ python.Instance, observation string, err error)
}
