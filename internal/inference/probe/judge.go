package probe

import (
	"context"
	"fmt"

	"github.com/memroll/memroll/internal/inference/judge"
	"github.com/memroll/memroll/internal/inference/remote"
	"github.com/memroll/memroll/task"
)

// Judge opens a judge as a run does, and asks it about one right answer and one
// wrong one. The error is the cause of the check that failed.
func Judge(ctx context.Context, s judge.Settings, o remote.Options) ([]Check, error) {
	l := list{role: "judge"}
	server, err := judge.Dial(s, o)
	if err != nil {
		l.add("", Check{}, err)
		return l.checks, err
	}
	defer server.Close()
	if l.reach(ctx, server) {
		ctx, cancel := withProbeLimits(ctx)
		defer cancel()
		j, err := judge.Open(ctx, s, o)
		if !l.add("model", result(OK, "%q", j.Served.ID), err) {
			return l.checks, err
		}
		defer j.Close()
		j.FailFast = true
		c, err := verdicts(ctx, j.Judge)
		l.add("verdicts", c, err)
	}
	if l.err != nil {
		return l.checks, fmt.Errorf("the judge: %w", l.err)
	}
	return l.checks, nil
}

func verdicts(ctx context.Context, j *judge.Judge) (Check, error) {
	const right, wrong = "the city of Lima", "Oslo"
	question := task.Question{Text: "What is the capital of Peru?", Answers: []string{"Lima"}}
	acceptsRight, err := j.Correct(ctx, question, right)
	if err != nil {
		return Check{}, err
	}
	acceptsWrong, err := j.Correct(ctx, question, wrong)
	switch {
	case err != nil:
		return Check{}, err
	case acceptsWrong:
		return result(Warn, "it accepts %q as the capital of Peru, so its rewards cannot be trusted; use a stronger model", wrong), nil
	case !acceptsRight:
		return result(Warn, "it refuses %q as the capital of Peru, so its rewards cannot be trusted; use a stronger model", right), nil
	}
	return result(OK, "it accepts a right answer and refuses a wrong one"), nil
}
