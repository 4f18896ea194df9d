package main

import (
	"errors"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/command"
)

// decimal keeps the CLI library from reading 010 as eight.
var decimal = cli.IntegerConfig{Base: 10}

// commonExcept returns the common shortcuts without the named flags.
func commonExcept(flags ...string) []command.Shortcut {
	return slices.DeleteFunc(slices.Clone(command.Common), func(s command.Shortcut) bool { return slices.Contains(flags, s.Flag) })
}

// fileFlag is a required flag that names one file.
func fileFlag(name, usage string) cli.Flag {
	return &cli.StringFlag{Name: name, Usage: usage, Required: true, OnlyOnce: true, TakesFile: true, Validator: func(path string) error {
		if strings.TrimSpace(path) == "" {
			return errors.New("it must name a file")
		}
		return nil
	}}
}
