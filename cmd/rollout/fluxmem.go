package main

import (
	"context"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/app/consolidate"
	"github.com/memroll/memroll/internal/config"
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
	command.CommonExcept("drop", "group-size", "groups-per-batch"),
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
		Flags: command.SettingsFlags(consolidateShortcuts, fileFlag("graph", "the graph's `FILE`; one that exists is resumed"), command.JSONFlag()),
		Action: command.WithSettings(func(ctx context.Context, cmd *cli.Command, c config.Config) (command.Result, error) {
			return consolidate.Run(ctx, c, cmd.String("graph"), command.Display(cmd))
		}),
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
		Action: func(ctx context.Context, cmd *cli.Command) error {
			return consolidate.Export(ctx, cmd.String("graph"), cmd.String("format"), cmd.Root().Writer)
		},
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
		Action: command.Printing(func(ctx context.Context, cmd *cli.Command) (command.Result, error) {
			erased, err := consolidate.Forget(ctx, cmd.String("graph"), cmd.StringSlice("task"), cmd.StringSlice("text"))
			if err != nil {
				return nil, err
			}
			return command.Line{Value: erased, Text: cmd.String("graph") + ": " + erased.String()}, nil
		}),
	}
}
