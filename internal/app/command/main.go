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
	"slices"
	"strings"
	"syscall"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/platform/release"
	"github.com/memroll/memroll/internal/platform/safeurl"
	"github.com/memroll/memroll/internal/platform/settings"
)

// Main runs root with the process's arguments and returns the exit status: 0
// on success, 2 for bad usage or input, 1 for a failure at run time. An error
// is one line on standard error, and then any traceback of a user's code.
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
	fmt.Fprintf(os.Stderr, "%s: %s\n", root.Name, progress.Readable(withoutKeys(err.Error(), os.Args)))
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
	} else if c.ArgsUsage == "" {
		c.ArgValidator = onlyFlags
	}
	for _, sub := range c.Commands {
		prepare(sub, noTopic)
	}
}

// onlyFlags refuses arguments. A command's own help, which inherits it, takes some.
func onlyFlags(_ context.Context, c *cli.Command) error {
	if c.Args().Present() && c.ArgsUsage == "" {
		return Unexpected(c.Args().First())
	}
	return nil
}

// Unexpected is the error for an argument that follows no flag.
func Unexpected(argument string) error {
	return fault.Inputf("unexpected argument %q; each file or value needs a flag of its own, and quotes if it is a glob or has spaces", argument)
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

// pathPlaceholder matches the words by which a help text says that a value is a path.
var pathPlaceholder = regexp.MustCompile(`\b(FILES?|DIR|CHECKPOINTS)\b`)

// expandHome returns a command line with ~ expanded in each flag and argument
// whose help text calls it a path. Any other value, such as a question, stays.
func expandHome(c *cli.Command, args []string) []string {
	args = slices.Clone(args)
	for i := 1; i < len(args); i++ {
		flag, value, joined := strings.Cut(args[i], "=")
		switch {
		case strings.HasPrefix(flag, "-"):
			f := valueFlag(c, strings.TrimLeft(flag, "-"))
			isPath := f != nil && pathPlaceholder.MatchString(f.GetUsage())
			if joined && isPath {
				args[i] = flag + "=" + settings.ExpandHome(value)
			} else if !joined && f != nil && i+1 < len(args) {
				i++
				if isPath {
					args[i] = settings.ExpandHome(args[i])
				}
			}
		case c.Command(args[i]) != nil:
			c = c.Command(args[i])
		case pathPlaceholder.MatchString(c.ArgsUsage):
			args[i] = settings.ExpandHome(args[i])
		}
	}
	return args
}

// valueFlag returns c's flag of that name if it takes a value, and otherwise nil.
func valueFlag(c *cli.Command, name string) cli.DocGenerationFlag {
	for _, flag := range c.Flags {
		f, ok := flag.(cli.DocGenerationFlag)
		if ok && f.TakesValue() && slices.Contains(flag.Names(), name) {
			return f
		}
	}
	return nil
}
