package probe

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/judge"
	"github.com/memroll/memroll/task"
)

// Judge checks a judge by asking it, with the prompt that a run uses, about one
// right answer and one wrong one. Model "" is the one served. The error is the
// cause of the check that failed.
func Judge(ctx context.Context, s *client.Server, model string) ([]Check, error) {
	s = impatient(s)
	c, err := reach(ctx, s)
	checks := []Check{c.named("judge server")}
	if err != nil {
		return checks, err
	}
	ctx, cancel := withProbeTimeout(ctx)
	defer cancel()
	m, err := s.Model(ctx, model)
	if err != nil {
		return append(checks, result(Fail, "%v", err).named("judge model")), err
	}
	c, err = verdicts(ctx, s, m.ID)
	return append(checks, result(OK, "%q", m.ID).named("judge model"), c.named("judge verdicts")), err
}

func verdicts(ctx context.Context, s *client.Server, model string) (Check, error) {
	ask, err := s.Asker(ctx, model)
	if err != nil {
		return failed(err)
	}
	const right, wrong = "the city of Lima", "Oslo"
	j, question := judge.New(ask), task.Question{Text: "What is the capital of Peru?", Answers: []string{"Lima"}}
	var acceptsRight, acceptsWrong bool
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) { acceptsRight, err = j.Correct(ctx, question, right); return err })
	group.Go(func() (err error) { acceptsWrong, err = j.Correct(ctx, question, wrong); return err })
	switch err := group.Wait(); {
	case err != nil:
		return failed(err)
	case acceptsWrong:
		return result(Warn, "it accepts %q as the capital of Peru, so its rewards cannot be trusted; use a stronger model", wrong), nil
	case !acceptsRight:
		return result(Warn, "it refuses %q as the capital of Peru, so its rewards cannot be trusted; use a stronger model", right), nil
	}
	return result(OK, "it accepts a right answer and refuses a wrong one"), nil
}
