package main

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/data/download"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/progress"
)

func dataDownloadCommand() *cli.Command {
	return &cli.Command{
		Name:      "download",
		Usage:     "fetch a benchmark from its publisher",
		ArgsUsage: strings.Join(downloadNames(), "|"),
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

func downloadNames() (names []string) {
	for _, s := range download.Catalog() {
		names = append(names, s.Name)
	}
	return names
}

func dataDownload(ctx context.Context, cmd *cli.Command) error {
	i := slices.Index(downloadNames(), strings.ToLower(cmd.Args().First()))
	if i < 0 || cmd.NArg() != 1 {
		return fault.Inputf("name one of %s", strings.Join(downloadNames(), ", "))
	}
	set, display := download.Catalog()[i], progress.NewDisplay(cmd.Root().ErrWriter)
	if cmd.IsSet("mirror") {
		mirror, err := url.Parse(strings.TrimSpace(cmd.String("mirror")))
		if err != nil || mirror.Host == "" || mirror.Scheme != "http" && mirror.Scheme != "https" {
			return fault.Inputf("--mirror must be an address that begins with http:// or https://")
		}
		for i, f := range set.Files {
			set.Files[i].URL = mirror.JoinPath(set.Name, f.Name).String()
		}
	}
	dir := cmp.Or(cmd.String("out"), filepath.Join("data", set.Name))
	display.Logger().Info(fmt.Sprintf("%s: %s. Licence: %s.", set.Credit, set.Home, set.Licence))
	paths, err := set.Get(ctx, dir, display)
	if err != nil {
		return err
	}
	display.Logger().Info("next: rollout data stats " + filepath.Join(dir, set.Use))
	if cmd.Bool("json") {
		return command.PrintJSON(cmd.Root().Writer, map[string]any{"files": paths, "licence": set.Licence, "home": set.Home})
	}
	_, err = fmt.Fprintln(cmd.Root().Writer, strings.Join(paths, "\n"))
	return err
}
