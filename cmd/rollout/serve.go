package main

import (
	"context"
	"fmt"
	"os"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/app/service"
	"github.com/memroll/memroll/internal/config"
)

func serveCommand() *cli.Command {
	shortcuts := append(
		commonExcept("tasks", "groups-per-batch"),
		command.Shortcut{Flag: "listen", Key: "serve.listen", Usage: "listen on `ADDR` (default: 127.0.0.1:8700); any but loopback needs " + service.TokenVariable},
	)
	return &cli.Command{
		Name:  "serve",
		Usage: "serve scored groups and environments over HTTP, for a trainer of your own",
		Description: `It prints its URL once it is ready; /openapi.yaml there describes it. Examples:

   rollout serve --config atommem --policy localhost:8000 --embedder localhost:8100
   rollout serve --tokenizer Qwen/Qwen3-8B      # environments only: you sample`,
		Flags: command.SettingsFlags(shortcuts, command.JSONFlag()),
		Action: command.WithSettings(func(ctx context.Context, cmd *cli.Command, c config.Config) error {
			return service.Run(ctx, c, os.Getenv(service.TokenVariable), command.Display(cmd).Logger(), func(url string) {
				if cmd.Bool("json") {
					url = fmt.Sprintf(`{"url": %q}`, url)
				}
				fmt.Fprintln(cmd.Root().Writer, url)
			})
		}),
	}
}
