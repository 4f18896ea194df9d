package command

import (
	"regexp"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/platform/settings"
)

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
