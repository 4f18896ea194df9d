package scripttest

import (
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v3"
)

// Examples checks that the help of c, and of each command below it, shows that command in use.
func Examples(t *testing.T, c *cli.Command, above ...string) {
	t.Helper()
	path := append(slices.Clone(above), c.Name)
	if _, example, _ := strings.Cut(c.Description, "Example"); !strings.Contains(example, strings.Join(path, " ")+" ") && !strings.HasSuffix(example, strings.Join(path, " ")) {
		t.Errorf("the help of %s has no example", strings.Join(path, " "))
	}
	for _, sub := range c.Commands {
		Examples(t, sub, path...)
	}
}
