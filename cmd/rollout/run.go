package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/app/doctor"
	"github.com/memroll/memroll/internal/app/sample"
	"github.com/memroll/memroll/internal/app/service"
	"github.com/memroll/memroll/internal/config"
)

var runShortcuts = slices.Concat(command.Common, command.Sampling, []command.Shortcut{
	{Flag: "groups", Key: "rollout.groups", Usage: "sample `N` groups (default: one pass over the tasks)"},
})

func runCommand() *cli.Command {
	return &cli.Command{
		Name:  "run",
		Usage: "sample groups of trajectories into batch files",
		Description: `Running the same command again resumes. Example:

   rollout run --config atommem --tasks 'data/hotpotqa/train-*.parquet' --groups 32 \
     --policy localhost:8000 --embedder localhost:8100 --out runs/first`,
		Flags: command.SettingsFlags(runShortcuts, append([]cli.Flag{command.OutUnlessDryRun(), command.JSONFlag()}, command.DryRunFlags()...)...),
		Action: command.WithSettings(command.OrDryRun(true, func(ctx context.Context, cmd *cli.Command, c config.Config) (command.Result, error) {
			s, err := sample.Run(ctx, c, cmd.String("out"), command.Display(cmd))
			if err != nil {
				return nil, err
			}
			return command.Line{Value: s, Text: s.Text(cmd.String("out"))}, nil
		})),
	}
}

func doctorCommand() *cli.Command {
	return &cli.Command{
		Name:  "doctor",
		Usage: "check servers, tokenizer, data, hooks and GPUs before GPU hours are spent",
		Description: `It takes the flags of the run that you plan, and writes nothing. Examples:

   rollout doctor --config atommem --tasks tasks.jsonl --policy localhost:8000 --embedder localhost:8100
   rollout doctor --set reward.function=mine.py:reward      # needs no server`,
		Flags: command.SettingsFlags(runShortcuts, command.JSONFlag(), &cli.StringFlag{Name: "out", Hidden: true}),
		Action: command.WithSettings(func(ctx context.Context, cmd *cli.Command, c config.Config) (command.Result, error) {
			report, err := doctor.Run(ctx, c)
			if err != nil {
				return nil, err
			}
			report.Trainer(ctx, c)
			return nil, cmp.Or(report.Err, command.Print(cmd, report))
		}),
	}
}

func serveCommand() *cli.Command {
	shortcuts := append(
		command.CommonExcept("tasks", "groups-per-batch"),
		command.Answerer,
		command.Shortcut{Flag: "listen", Key: "serve.listen", Usage: "listen on `ADDR` (default: 127.0.0.1:8700); any but loopback needs " + service.TokenVariable},
	)
	return &cli.Command{
		Name:  "serve",
		Usage: "serve scored groups and environments over HTTP, for a trainer of your own",
		Description: `It prints its URL once it is ready; /openapi.yaml there describes it. Examples:

   rollout serve --config atommem --policy localhost:8000 --embedder localhost:8100
   rollout serve --tokenizer Qwen/Qwen3-8B      # environments only: you sample`,
		Flags: command.SettingsFlags(shortcuts, append(command.DryRunFlags(), command.JSONFlag(),
			&cli.BoolFlag{Name: "exit-with-stdin", Usage: "stop when standard input closes, as a pipe does however its writer dies"})...),
		Action: command.WithSettings(command.OrDryRun(false, func(ctx context.Context, cmd *cli.Command, c config.Config) (command.Result, error) {
			if cmd.Bool("exit-with-stdin") {
				var stop context.CancelFunc
				ctx, stop = context.WithCancel(ctx)
				go func() {
					defer stop()
					_, _ = io.Copy(io.Discard, os.Stdin) // one that cannot be read is as good as closed
				}()
			}
			return nil, service.Run(ctx, c, os.Getenv(service.TokenVariable), command.Display(cmd).Logger(), func(url string) {
				if cmd.Bool("json") {
					url = fmt.Sprintf(`{"url": %q}`, url)
				}
				fmt.Fprintln(cmd.Root().Writer, url)
			})
		})),
	}
}
