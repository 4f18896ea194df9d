package hooks

import (
	"context"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/hooks/python"
	"github.com/memroll/memroll/task"
)

// Kind returns the environment in which class plays the tasks of [task.Module].
// An attempt gets its instance at its first observation, so checking or
// measuring a task runs none of the user's code.
func Kind(class Class) env.Kind {
	about := class.About()
	return env.Kind{
		Instructions: about.Instructions,
		MaxMoves:     about.MaxMoves,
		New:          func(v task.View) (env.Environment, error) { return &attempt{class: class, task: v}, nil },
	}
}

// attempt is an instance as an [env.Environment].
type attempt struct {
	class       Class
	task        task.View
	instance    python.Instance
	observation string
}

func (a *attempt) Observe(ctx context.Context) (string, error) {
	if a.instance != nil {
		return a.observation, nil
	}
	instance, observation, err := a.class.Reset(ctx, a.task.ID, a.task.Fields)
	if err != nil {
		return "", err
	}
	a.instance, a.observation = instance, observation
	return observation, nil
}

func (a *attempt) Step(ctx context.Context, move env.Move) (reward float64, done bool, err error) {
	outcome, err := a.instance.Step(ctx, move.Text)
	a.observation = outcome.Observation
	return outcome.Reward, outcome.Done, err
}

func (a *attempt) Close() error {
	if a.instance == nil {
		return nil
	}
	return a.instance.Close()
}
