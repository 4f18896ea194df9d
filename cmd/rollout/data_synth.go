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
	count := func(name string, usual any, inTiny int, usage string) cli.Flag {
		return &cli.IntFlag{Name: name, Usage: usage, Config: decimal, DefaultText: defaults(usual, inTiny)}
	}
	share := func(name string, usual, inTiny float64, usage string) cli.Flag {
		return &cli.FloatFlag{Name: name, Usage: usage, DefaultText: defaults(usual, inTiny)}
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
			count("facts", d.Facts, tiny.Facts, "`N` documents with a fact in a task"),
			count("filler", d.Filler, tiny.Filler, "`N` more documents with no fact"),
			count("names", "as many as facts, at least 64", tiny.Names, "draw people from `N` names"),
			count("relations", d.Relations, tiny.Relations, "use the first `N` of: home, work, language, pet"),
			count("values", d.Values, tiny.Values, "draw from `N` values for each relation"),
			share("superseded", d.Superseded, tiny.Superseded, "the `SHARE` of facts that a later one replaces"),
			share("retracted", d.Retracted, tiny.Retracted, "the `SHARE` of facts that are later withdrawn"),
			count("questions", d.Questions, tiny.Questions, "`N` questions in a task"),
			share("past", d.Past, tiny.Past, "the `SHARE` of questions about what a changed fact used to be"),
			share("changed", d.Changed, tiny.Changed, "the `SHARE` of questions about what a changed fact is now"),
			&cli.BoolFlag{Name: "plain", Usage: "write lower case without punctuation", DefaultText: defaults(d.Plain, tiny.Plain)},
			command.JSONFlag(),
		},
		Action: dataAction(dataSynth),
	}
}

func dataSynth(ctx context.Context, cmd *cli.Command, out string) (data.Written, error) {
	o, err := synth.Preset(cmd.String("preset"))
	if err != nil {
		return data.Written{}, err
	}
	o.Tasks, o.Split, o.Seed = cmd.Int("tasks"), cmd.String("split"), cmd.Int64("seed")
	for flag, n := range map[string]*int{
		"facts": &o.Facts, "filler": &o.Filler, "names": &o.Names, "relations": &o.Relations, "values": &o.Values, "questions": &o.Questions,
	} {
		if cmd.IsSet(flag) {
			*n = cmd.Int(flag)
		}
	}
	for flag, share := range map[string]*float64{"superseded": &o.Superseded, "retracted": &o.Retracted, "past": &o.Past, "changed": &o.Changed} {
		if cmd.IsSet(flag) {
			*share = cmd.Float(flag)
		}
	}
	if cmd.IsSet("plain") {
		o.Plain = cmd.Bool("plain")
	}
	return data.Synth(ctx, o.FitTo(cmd.IsSet), out)
}
