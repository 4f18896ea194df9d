package command

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/platform/progress"
)

// OutFlag is --out, the folder of a run.
func OutFlag() cli.Flag {
	return &cli.StringFlag{Name: "out", Usage: "the run's `DIR`; one that holds this run is resumed", Required: true, Validator: func(dir string) error {
		if strings.TrimSpace(dir) == "" {
			return errors.New("it must name a folder")
		}
		return nil
	}}
}

// JSONFlag is --json, which [Print] and [PrintLine] heed.
func JSONFlag() cli.Flag { return &cli.BoolFlag{Name: "json", Usage: "print the result as JSON"} }

// Print writes a command's result, as text or as JSON.
func Print(cmd *cli.Command, result interface{ Print(io.Writer) error }) error {
	if cmd.Bool("json") {
		return PrintJSON(cmd.Root().Writer, result)
	}
	return result.Print(cmd.Root().Writer)
}

// PrintLine is [Print] for a result whose text is given.
func PrintLine(cmd *cli.Command, result any, text string) error {
	if cmd.Bool("json") {
		return PrintJSON(cmd.Root().Writer, result)
	}
	_, err := fmt.Fprintln(cmd.Root().Writer, text)
	return err
}

// PrintJSON writes v as indented JSON.
func PrintJSON(w io.Writer, v any) error {
	e := json.NewEncoder(w)
	e.SetIndent("", "  ")
	e.SetEscapeHTML(false)
	return e.Encode(v)
}

// Display returns where a command shows its progress and its log.
func Display(cmd *cli.Command) *progress.Display { return progress.NewDisplay(cmd.Root().ErrWriter) }
