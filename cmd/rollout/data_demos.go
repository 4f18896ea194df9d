package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/app/demos"
	"github.com/memroll/memroll/internal/data/tasklist"
	"github.com/memroll/memroll/internal/inference"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/platform/atomicfile"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/rollout"
	"github.com/memroll/memroll/internal/wire"
)

var demosShortcuts = slices.Concat(
	commonExcept("policy", "model", "api", "tokenizer", "judge", "concurrency", "group-size", "groups-per-batch"),
	[]command.Shortcut{
		{Flag: "tokenizer", Key: "policy.tokenizer", Usage: "the tokenizer of the model to be trained, `DIR|HUB-ID`"},
		{Flag: "limit", Key: "tasks.limit", Usage: "take only the first `N` tasks of each file"},
	})

func dataDemosCommand() *cli.Command {
	return &cli.Command{
		Name:  "demos",
		Usage: "write demonstrations for a warm start, with no teacher model",
		Description: "A script plays each task from its evidence labels. Give it the settings that training will have.\n\n" +
			"Example:\n  rollout data demos --config cpu --tasks train.jsonl --tokenizer HuggingFaceTB/SmolLM2-135M-Instruct --out demos.jsonl",
		Flags: append(command.SettingsFlags(demosShortcuts),
			&cli.StringFlag{Name: "out", Usage: "the `FILE` to write, for memroll-trainer sft", TakesFile: true}, command.JSONFlag()),
		Action: dataDemos,
	}
}

func dataDemos(ctx context.Context, cmd *cli.Command) error {
	c, err := command.Settings(cmd, demosShortcuts)
	if err != nil {
		return err
	}
	out, err := dataOut(cmd)
	if err != nil {
		return err
	}
	if c.Policy.Tokenizer == "" {
		return fault.Inputf("name the tokenizer of the model to be trained with --tokenizer DIR|HUB-ID")
	}
	for _, input := range c.Tasks.Files {
		if dataOverwrites(out, input) {
			return fault.Inputf("--out %s would replace or add to the tasks; choose another place", out)
		}
	}
	tasks, err := tasklist.Open(c.Tasks, c.Seed)
	if err != nil {
		return err
	}
	defer tasks.Close()
	log := progress.NewDisplay(cmd.Root().ErrWriter).Logger()
	for _, note := range tasks.Notes() {
		log.Info("note: " + note)
	}

	embedder, err := embed.Open(ctx, c.Embedder, wire.Remote(&c, log))
	if err != nil {
		return err
	}
	defer embedder.Close()
	c.Policy.API = inference.APITokens // the model will be trained on ids
	prompts, err := wire.ReadPrompts(ctx, &c, c.Policy.Tokenizer)
	if err != nil {
		return err
	}
	environment, err := prompts.Environment(embedder.Embedder, nil)
	if err != nil {
		return err
	}
	player := demos.Player{
		Env: environment, Rules: c.Env.Config, Tokenizer: prompts.Tokenizer, EndThinking: prompts.EndThinking(),
		Budget: rollout.Budget{Context: c.Policy.ContextTokens, Completion: c.Sampling.MaxTokens},
	}
	if err := player.Check(); err != nil {
		return fault.Input(err)
	}

	if err := os.MkdirAll(filepath.Dir(out), 0o777); err != nil {
		return fault.Inputf("cannot write %s: %w", out, err)
	}
	var sum demos.Summary
	err = atomicfile.Write(out, func(w io.Writer) error {
		sum, err = demos.Write(ctx, w, player, prompts.Tokenizer, tasks)
		return err
	})
	if err != nil {
		return err
	}
	if cmd.Bool("json") {
		return command.PrintJSON(cmd.Root().Writer, sum)
	}
	text := fmt.Sprintf("wrote %s: tasks %d, questions %d, steps %d\nskipped: tasks %d, questions %d\n",
		out, sum.Tasks, sum.Questions, sum.Steps, sum.SkippedTasks, sum.SkippedQuestions)
	if sum.SkippedQuestions > 0 {
		text += sum.Why() + "\n"
	}
	_, err = io.WriteString(cmd.Root().Writer, text)
	return err
}
