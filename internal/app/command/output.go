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
func OutFlag() *cli.StringFlag {
	return &cli.StringFlag{Name: "out", Usage: "the run's `DIR`; one that holds this run is resumed", Required: true, Validator: MustName("folder")}
}

// MustName refuses a blank path, which is what a shell makes of an unset variable.
func MustName(what string) func(string) error {
	return func(path string) error {
		if strings.TrimSpace(path) == "" {
			return errors.New("it must name a " + what)
		}
		return nil
	}
}

// JSONFlag is --json, which [Print] heeds.
func JSONFlag() cli.Flag { return &cli.BoolFlag{Name: "json", Usage: "print the result as JSON"} }

// A Result is what a command prints at its end. It is also marshalled, for --json.
type Result interface{ Print(io.Writer) error }

// A Line is a [Result] whose text is given, and whose JSON is that of Value.
type Line struct {
	Value any
	Text  string
}

// Print writes the text.
func (l Line) Print(w io.Writer) error {
	_, err := fmt.Fprintln(w, l.Text)
	return err
}

// Printing makes an action that prints what run returns, unless that is an error or nil.
func Printing(run func(context.Context, *cli.Command) (Result, error)) cli.ActionFunc {
	return func(ctx context.Context, cmd *cli.Command) error {
		result, err := run(ctx, cmd)
		if err != nil || result == nil {
			return err
		}
		return Print(cmd, result)
	}
}

// Print writes a result, as text or as JSON.
func Print(cmd *cli.Command, result Result) error {
	if !cmd.Bool("json") {
		return result.Print(cmd.Root().Writer)
	}
	e := json.NewEncoder(cmd.Root().Writer)
	e.SetIndent("", "  ")
	e.SetEscapeHTML(false)
	if line, ok := result.(Line); ok {
		return e.Encode(line.Value)
	}
	return e.Encode(result)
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
