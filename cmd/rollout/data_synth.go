package main

import (
	"context"
	"fmt"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/app/data"
	"github.com/memroll/memroll/internal/data/synth"
)

func dataSynthCommand() *cli.Command {
	d, _ := synth.Preset("default")
	tiny, _ := synth.Preset("tiny")
	defaults := func(usual, inTiny any) string { return fmt.Sprintf("%v; tiny: %v", usual, inTiny) }
	// o is the chosen preset, and then each flag that is given changes it.
	var o synth.Options
	count := func(name string, option *int, usual any, inTiny int, usage string) cli.Flag {
		return &cli.IntFlag{Name: name, Usage: usage, Config: decimal, DefaultText: defaults(usual, inTiny), Action: assign(option)}
	}
	share := func(name string, option *float64, usual, inTiny float64, usage string) cli.Flag {
		return &cli.FloatFlag{Name: name, Usage: usage, DefaultText: defaults(usual, inTiny), Action: assign(option)}
	}
	return &cli.Command{
		Name:  "synth",
		Usage: "generate fact-tracking tasks",
		Description: "Each document states, supersedes or retracts one fact. Questions ask about the present and the past.\n\n" +
			"Example:\n  rollout data synth --facts 400 --filler 1000 --out train.jsonl\n" +
			"  rollout data synth --facts 400 --filler 1000 --split eval --tasks 200 --out eval.jsonl",
		Flags: []cli.Flag{
			dataOutFlag(),
			&cli.StringFlag{Name: "preset", Value: "default", Usage: "the `NAME` of the other flags' defaults: default or tiny"},
			&cli.IntFlag{Name: "tasks", Aliases: []string{"limit"}, Value: d.Tasks, Config: decimal, Usage: "write `N` tasks"},
			&cli.StringFlag{Name: "split", Value: d.Split, Usage: "the `NAME` train or eval; the two never share a task"},
			&cli.Int64Flag{Name: "seed", Value: d.Seed, Config: decimal, Usage: "the seed `N`"},
			count("facts", &o.Facts, d.Facts, tiny.Facts, "`N` documents with a fact in a task"),
			count("filler", &o.Filler, d.Filler, tiny.Filler, "`N` more documents with no fact"),
			count("names", &o.Names, "as many as facts, at least 64", tiny.Names, "draw people from `N` names"),
			count("relations", &o.Relations, d.Relations, tiny.Relations, "use the first `N` of: home, work, language, pet"),
			count("values", &o.Values, d.Values, tiny.Values, "draw from `N` values for each relation"),
			share("superseded", &o.Superseded, d.Superseded, tiny.Superseded, "the `SHARE` of facts that a later one replaces"),
			share("retracted", &o.Retracted, d.Retracted, tiny.Retracted, "the `SHARE` of facts that are later withdrawn"),
			count("questions", &o.Questions, d.Questions, tiny.Questions, "`N` questions in a task"),
			share("past", &o.Past, d.Past, tiny.Past, "the `SHARE` of questions about what a changed fact used to be"),
			share("changed", &o.Changed, d.Changed, tiny.Changed, "the `SHARE` of questions about what a changed fact is now"),
			&cli.BoolFlag{Name: "plain", Usage: "write lower case without punctuation", DefaultText: defaults(d.Plain, tiny.Plain), Action: assign(&o.Plain)},
			command.JSONFlag(),
		},
		Before: func(ctx context.Context, cmd *cli.Command) (_ context.Context, err error) {
			o, err = synth.Preset(cmd.String("preset"))
			return ctx, err
		},
		Action: dataAction(func(ctx context.Context, cmd *cli.Command, out string) (data.Written, error) {
			o.Tasks, o.Split, o.Seed = cmd.Int("tasks"), cmd.String("split"), cmd.Int64("seed")
			return data.Synth(ctx, o.FitTo(cmd.IsSet), out)
		}),
	}
}

// assign stores a flag's value only if the flag is given.
func assign[T any](option *T) func(context.Context, *cli.Command, T) error {
	return func(_ context.Context, _ *cli.Command, value T) error {
		*option = value
		return nil
	}
}
