package main

import (
	"context"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/app/data"
	"github.com/memroll/memroll/internal/data/download"
)

func dataDownloadCommand() *cli.Command {
	return &cli.Command{
		Name:      "download",
		Usage:     "fetch a benchmark from its publisher",
		ArgsUsage: strings.Join(download.Names(), "|"),
		Description: "Shows the licence, and prints the files' paths. The same command resumes.\n\n" +
			"Example:\n  rollout data download hotpotqa",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "out", Usage: "the `DIR` to fill", DefaultText: "data/NAME", TakesFile: true},
			&cli.StringFlag{Name: "mirror", Usage: "take each file from `URL`/NAME/FILE instead"},
			command.JSONFlag(),
		},
		Action: dataDownload,
	}
}

func dataDownload(ctx context.Context, cmd *cli.Command) error {
	set, err := download.Find(strings.Join(cmd.Args().Slice(), " "))
	if err == nil && cmd.IsSet("mirror") {
		err = set.UseMirror(cmd.String("mirror"))
	}
	if err != nil {
		return err
	}
	paths, err := data.Download(ctx, set, cmd.String("out"), command.Display(cmd))
	if err != nil {
		return err
	}
	return command.PrintLine(cmd, map[string]any{"files": paths, "licence": set.Licence, "home": set.Home}, strings.Join(paths, "\n"))
}
