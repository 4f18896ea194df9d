package main

import (
	"context"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/app/fleet"
	"github.com/memroll/memroll/internal/app/telemetry"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/wire"
)

func fleetFlags(more ...cli.Flag) []cli.Flag {
	return append([]cli.Flag{
		&cli.StringFlag{Name: "fleet", Usage: "the fleet's `URL`, such as tls://head:4222; its token is " + fleet.TokenVariable, Required: true, Sources: cli.EnvVars("MEMROLL_FLEET")},
		&cli.StringFlag{Name: "name", Usage: "the run's fleet.name, `NAME`", Value: fleet.DefaultName},
	}, more...)
}

func workerCommand() *cli.Command {
	return &cli.Command{
		Name:  "worker",
		Usage: "join a fleet and sample its groups",
		Description: `Settings, prompts, tokenizer and tasks come from the fleet. It waits for a fleet
that is not up yet, and exits when the run is finished. Example:

   rollout worker --fleet tls://head:4222`,
		Flags: fleetFlags(
			&cli.IntFlag{Name: "concurrency", Usage: "`N` policy requests in flight from this worker (default: the run's)", HideDefault: true, Config: decimal, Sources: cli.EnvVars("MEMROLL_CONCURRENCY")},
			&cli.StringSliceFlag{Name: "set", Usage: "run a hook here, and not on the coordinator: `key=value` for reward.function, reward.url, env.module or hooks.*"},
			&cli.BoolFlag{Name: "stay", Usage: "wait for further runs when one is finished"},
			&cli.StringFlag{Name: "metrics", Usage: "serve Prometheus metrics and pprof on `HOST:PORT`", Sources: cli.EnvVars("MEMROLL_METRICS")},
		),
		Action: func(ctx context.Context, cmd *cli.Command) error {
			if cmd.IsSet("concurrency") && cmd.Int("concurrency") < 1 {
				return fault.Inputf("usage: rollout worker --fleet URL [--concurrency N], with N at least 1")
			}
			c, err := command.OnlySets(cmd, wire.FunctionKey, wire.URLKey, wire.ClassKey, "hooks")
			if err != nil {
				return err
			}
			log := command.Display(cmd).Logger()
			hooks, err := wire.OpenHooks(ctx, &c, log)
			if err != nil {
				return err
			}
			defer hooks.Close()
			w := &fleet.Worker{Address: cmd.String("fleet"), Fleet: cmd.String("name"), Concurrency: cmd.Int("concurrency"), Stay: cmd.Bool("stay"), Hooks: hooks, Log: log}
			stop, err := telemetry.Serve(cmd.String("metrics"), w.Measure, log)
			if err != nil {
				return err
			}
			defer stop()
			return w.Run(ctx)
		},
	}
}

func statusCommand() *cli.Command {
	return &cli.Command{
		Name:  "status",
		Usage: "show a fleet's workers, groups in flight, rate and failures",
		Description: `Example:

   rollout status --fleet tls://head:4222`,
		Flags: fleetFlags(command.JSONFlag()),
		Action: command.Printing(func(ctx context.Context, cmd *cli.Command) (command.Result, error) {
			return fleet.Ask(ctx, cmd.String("fleet"), cmd.String("name"), command.Display(cmd).Logger())
		}),
	}
}
