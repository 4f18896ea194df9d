package data

import (
	"context"
	"fmt"
	"io"
	"log/slog"

	"github.com/memroll/memroll/internal/app/demos"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/data/tasklist"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/rollout"
	"github.com/memroll/memroll/internal/wire"
)

// Demonstrated counts what a new file of demonstrations holds.
type Demonstrated struct {
	demos.Summary
	out string
}

// Print writes the counts, and why any questions were skipped.
func (d Demonstrated) Print(w io.Writer) error {
	text := fmt.Sprintf("wrote %s: tasks %d, questions %d, steps %d\nskipped: tasks %d, questions %d\n",
		d.out, d.Tasks, d.Questions, d.Steps, d.SkippedTasks, d.SkippedQuestions)
	if d.SkippedQuestions > 0 {
		text += d.Why() + "\n"
	}
	_, err := io.WriteString(w, text)
	return err
}

// Demos writes demonstrations of c's tasks to out.
func Demos(ctx context.Context, c config.Config, out string, log *slog.Logger) (_ Demonstrated, err error) {
	d := Demonstrated{out: out}
	if err := checkOut(out, "tasks", c.Tasks.Files...); err != nil {
		return d, err
	}
	if c.Env.Module != "" {
		return d, fault.Inputf("the tasks of env.module have no evidence labels to demonstrate from; sample them with a stronger model, and use `grpo export --format sft`")
	}
	if c.Policy.Tokenizer == "" {
		return d, fault.Inputf("name the tokenizer of the model to be trained with --tokenizer DIR|HUB-ID")
	}
	tasks, err := tasklist.Open(c.Tasks, c.Seed)
	if err != nil {
		return d, err
	}
	defer tasks.Close()
	logNotes(log, tasks.Notes())

	ctx, servers, err := wire.Launch(ctx, &c, wire.LaunchOptions{}, log)
	if err != nil {
		return d, err
	}
	defer servers.Close(&err)
	embedder, err := embed.Open(ctx, c.Embedder, wire.Remote(&c, log))
	if err != nil {
		return d, err
	}
	defer embedder.Close()
	c.Policy.API = llm.Tokens // the model will be trained on ids
	prompts, err := wire.ReadPrompts(ctx, &c, c.Policy.Tokenizer)
	if err != nil {
		return d, err
	}
	player := demos.Player{
		Env: prompts.Environment(embedder.Embedder, nil), Rules: c.Env.Config, Tokenizer: prompts.Tokenizer, EndThinking: prompts.EndThinking(),
		Budget: rollout.Budget{Context: c.Policy.ContextTokens, Completion: c.Sampling.MaxTokens},
	}
	if err := player.Check(); err != nil {
		return d, fault.Input(err)
	}

	err = writeOut(out, func(w io.Writer) error {
		d.Summary, err = demos.Write(ctx, w, player, prompts.Tokenizer, tasks)
		return err
	})
	return d, err
}
