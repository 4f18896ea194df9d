// Package command holds what the rollout and grpo programs share: exit
// statuses, signals, the common flags and the way results are printed.
package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"regexp"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/platform/release"
	"github.com/memroll/memroll/internal/platform/safeurl"
)

// Main runs root with the process's arguments and returns the exit status: 0
// on success, 2 for bad usage or input, 1 for a failure at run time. An error
// is one line on standard error.
func Main(root *cli.Command) int {
	// Nearly all of the heap is ids, vectors and text, which the collector need not
	// scan, so collecting twice as often costs little and saves a quarter of the memory.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// The first signal asks for an orderly end; a second one kills.
	context.AfterFunc(ctx, stop)

	root.Version = release.Name
	root.EnableShellCompletion = true
	root.ConfigureShellCompletionCommand = func(c *cli.Command) {
		c.Hidden, c.Usage = false, "print the completion script for bash, zsh, fish or pwsh"
		c.Description = fmt.Sprintf("Example:\n  source <(%s completion bash)", root.Name)
	}
	root.Writer, root.ErrWriter = os.Stdout, os.Stderr
	slog.SetDefault(progress.NewDisplay(os.Stderr).Logger())
	root.ExitErrHandler = func(context.Context, *cli.Command, error) {}
	var noTopic error
	prepare(root, func(_ context.Context, _ *cli.Command, name string) {
		noTopic = fault.Inputf("there is no command %q to give help on", name)
	})
	err := cmp.Or(root.Run(ctx, expandHome(root, os.Args)), noTopic)
	if err == nil {
		return 0
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = errors.New("interrupted; finished work is kept, and the same command goes on from there")
	}
	fmt.Fprintf(os.Stderr, "%s: %s\n", root.Name, progress.OneLine(withoutKeys(err.Error(), os.Args)))
	if fault.IsInput(err) {
		return 2
	}
	return 1
}

var webAddress = regexp.MustCompile(`https?://[^\s,"']+`)

// withoutKeys hides the keys in any address that a message quotes from the arguments.
func withoutKeys(message string, args []string) string {
	for _, address := range webAddress.FindAllString(strings.Join(args, " "), -1) {
		message = strings.ReplaceAll(message, address, safeurl.Public(address))
	}
	return message
}

// prepare gives every command the same handling of bad usage.
func prepare(c *cli.Command, noTopic cli.CommandNotFoundFunc) {
	c.CommandNotFound = noTopic
	c.DisableSliceFlagSeparator = true // a --set value may hold commas
	c.OnUsageError = func(_ context.Context, c *cli.Command, err error, _ bool) error {
		hint := ""
		if name, ok := strings.CutPrefix(err.Error(), "flag provided but not defined: -"); ok {
			if near := cli.SuggestFlag(c.Flags, name, false); near != "" {
				hint = " did you mean " + near + "?"
			}
		}
		return fault.Inputf("%w;%s see %s --help", err, hint, c.FullName())
	}
	if c.Action == nil {
		c.Action = needCommand
	}
	for _, sub := range c.Commands {
		prepare(sub, noTopic)
	}
}

func needCommand(_ context.Context, c *cli.Command) error {
	var names []string
	for _, sub := range c.VisibleCommands() {
		names = append(names, sub.Name)
	}
	choices := strings.Join(names, ", ")
	if c.Args().Present() {
		return fault.Inputf("unknown command %q; choose from %s", c.Args().First(), choices)
	}
	return fault.Inputf("name a command: %s; see %s --help", choices, c.FullName())
}
