package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/platform/atomicfile"
	"github.com/memroll/memroll/internal/platform/fault"
)

func templatesCommand() *cli.Command {
	return &cli.Command{
		Name:      "templates",
		Usage:     "write the built-in prompt templates to a folder, to be edited",
		ArgsUsage: "DIR",
		Description: `Example:

   rollout templates prompts && rollout run --set env.templates=prompts …`,
		Flags: []cli.Flag{&cli.BoolFlag{Name: "short", Usage: "write those of env.prompts=short, which are for small models"}},
		Action: func(_ context.Context, cmd *cli.Command) error {
			if cmd.NArg() != 1 {
				return fault.Inputf("name one folder: rollout templates DIR")
			}
			dir, templates := cmd.Args().First(), env.DefaultTemplates()
			if cmd.Bool("short") {
				templates = env.ShortTemplates()
			}
			names := slices.Sorted(maps.Keys(templates))
			path := func(name string) string { return filepath.Join(dir, name+".tmpl") }
			for _, name := range names {
				if _, err := os.Lstat(path(name)); err == nil {
					return fault.Inputf("%s exists; choose another folder", path(name))
				}
			}
			if err := os.MkdirAll(dir, 0o777); err != nil {
				return fault.Input(err)
			}
			for _, name := range names {
				if err := atomicfile.WriteBytes(path(name), []byte(templates[name])); err != nil {
					return err
				}
				fmt.Fprintln(cmd.Root().Writer, path(name))
			}
			return nil
		},
	}
}
