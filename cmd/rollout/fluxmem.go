package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/app/consolidate"
	"github.com/memroll/memroll/internal/memory/fluxmem"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/progress"
)

func fluxmemCommand() *cli.Command {
	return &cli.Command{
		Name:        "fluxmem",
		Usage:       "build FluxMem's graph of episodes and skills, view it, or forget from it",
		Description: "Example:\n  rollout fluxmem consolidate --tasks train.jsonl --graph graph.db --policy localhost:8000",
		Commands:    []*cli.Command{consolidateCommand(), fluxmemExportCommand(), fluxmemForgetCommand()},
	}
}

var consolidateShortcuts = append(
	commonExcept("api", "drop", "group-size", "groups-per-batch"),
	command.Shortcut{Flag: "api", Key: "policy.api", Usage: "`tokens|chat`"},
	command.Shortcut{Flag: "limit", Key: "tasks.limit", Usage: "take only the first `N` tasks of each file"},
	command.Shortcut{Flag: "eval-tasks", Key: "eval.files", Usage: "a `FILE` of held-out tasks, to refuse an overlap with it before any work; repeatable"},
)

func consolidateCommand() *cli.Command {
	return &cli.Command{
		Name:  "consolidate",
		Usage: "play training tasks, and induce skills from their episodes",
		Description: `Running it again goes on from what the graph holds, and takes in further tasks. Example:

   rollout fluxmem consolidate --tasks train.jsonl --graph graph.db --policy localhost:8000
   rollout eval --tasks dev.jsonl --system fluxmem,rag --set systems.fluxmem.graph=graph.db \
     --policy localhost:8000 --out evals/fluxmem`,
		Flags: append(command.SettingsFlags(consolidateShortcuts), fileFlag("graph", "the graph's `FILE`; one that exists is resumed"), command.JSONFlag()),
		Action: func(ctx context.Context, cmd *cli.Command) error {
			c, err := command.Settings(cmd)
			if err != nil {
				return err
			}
			s, err := consolidate.Run(ctx, c, cmd.String("graph"), progress.NewDisplay(cmd.Root().ErrWriter))
			switch {
			case err != nil:
				return err
			case cmd.Bool("json"):
				return command.PrintJSON(cmd.Root().Writer, s)
			}
			return s.Print(cmd.Root().Writer)
		},
	}
}

// withGraph runs work on the graph that --graph names.
func withGraph(work func(context.Context, *cli.Command, *fluxmem.Graph) error) cli.ActionFunc {
	return func(ctx context.Context, cmd *cli.Command) error {
		if cmd.Args().Present() {
			return fault.Inputf("unexpected argument %q; each value needs its flag, and quotes if it has spaces", cmd.Args().First())
		}
		g, err := fluxmem.Load(ctx, cmd.String("graph"))
		if err != nil {
			return err
		}
		return errors.Join(work(ctx, cmd, g), g.Close())
	}
}

const savedGraph = "a consolidated graph's `FILE`, or that of one task's memory in an evaluation's folder"

func fluxmemExportCommand() *cli.Command {
	return &cli.Command{
		Name:  "export",
		Usage: "print a graph as JSON, or for Graphviz",
		Description: `Examples:

   rollout fluxmem export --graph graph.db > graph.json
   rollout fluxmem export --graph graph.db --format dot | dot -Tsvg > graph.svg`,
		Flags: []cli.Flag{fileFlag("graph", savedGraph), &cli.StringFlag{Name: "format", Usage: "`json|dot`", Value: "json"}},
		Action: withGraph(func(_ context.Context, cmd *cli.Command, g *fluxmem.Graph) error {
			switch cmd.String("format") {
			case "json":
				return g.Export().JSON(cmd.Root().Writer)
			case "dot":
				return g.Export().DOT(cmd.Root().Writer)
			}
			return fault.Inputf("--format is %q; use json or dot", cmd.String("format"))
		}),
	}
}

func fluxmemForgetCommand() *cli.Command {
	return &cli.Command{
		Name:  "forget",
		Usage: "erase a text or a training task from a graph, with all that was derived from it",
		Description: `A later consolidation gives the remaining episodes new skills. Example:

   rollout fluxmem forget --graph graph.db --text "Ada Lovelace" --task conv-26`,
		Flags: []cli.Flag{
			fileFlag("graph", savedGraph),
			&cli.StringSliceFlag{Name: "text", Usage: "a `PHRASE`, whatever its case and spacing; repeatable"},
			&cli.StringSliceFlag{Name: "task", Usage: "a training task's `ID`; repeatable"},
			command.JSONFlag(),
		},
		Action: withGraph(func(ctx context.Context, cmd *cli.Command, g *fluxmem.Graph) error {
			if !cmd.IsSet("text") && !cmd.IsSet("task") {
				return fault.Inputf("name what to forget with --text PHRASE or --task ID")
			}
			removed, err := g.Forget(ctx, cmd.StringSlice("task"), cmd.StringSlice("text"))
			if err != nil {
				return err
			}
			counts := map[fluxmem.Layer]int{fluxmem.Semantic: 0, fluxmem.Episodic: 0, fluxmem.Procedural: 0}
			for _, n := range removed {
				counts[n.Layer]++
			}
			if cmd.Bool("json") {
				return command.PrintJSON(cmd.Root().Writer, counts)
			}
			_, err = fmt.Fprintf(cmd.Root().Writer, "%s: erased %d semantic, %d episodic and %d procedural nodes\n",
				cmd.String("graph"), counts[fluxmem.Semantic], counts[fluxmem.Episodic], counts[fluxmem.Procedural])
			return err
		}),
	}
}
