package command

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/urfave/cli/v3"
	"golang.org/x/term"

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

// Confirm asks a question if standard input is a terminal, and reports whether the answer is yes.
func Confirm(ctx context.Context, cmd *cli.Command, question string) bool {
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return false
	}
	fmt.Fprint(cmd.Root().ErrWriter, question, " [y/N] ")
	replies := make(chan string, 1)
	go func() {
		reply, _ := bufio.NewReader(os.Stdin).ReadString('\n')
		replies <- strings.ToLower(strings.TrimSpace(reply))
	}()
	select {
	case <-ctx.Done():
		return false
	case reply := <-replies:
		return reply == "y" || reply == "yes"
	}
}
