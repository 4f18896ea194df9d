package command

import (
	"strings"
	"testing"

	"github.com/urfave/cli/v3"
)

func TestHomeIsExpandedInPathsAndNowhereElse(t *testing.T) {
	t.Setenv("HOME", "/home/ada")
	flags := []cli.Flag{OutFlag(), JSONFlag(), &cli.StringFlag{Name: "text", Usage: "a `PHRASE`"}}
	root := &cli.Command{Commands: []*cli.Command{
		{Name: "show", ArgsUsage: "DIR…", Flags: flags},
		{Name: "ask", ArgsUsage: "QUESTION", Flags: flags},
	}}
	for typed, want := range map[string]string{
		"show --out=~/a --json ~/b --text ~/c ~": "show --out=/home/ada/a --json /home/ada/b --text ~/c /home/ada",
		"ask -out ~/a ~/b --text=~/c --out":      "ask -out /home/ada/a ~/b --text=~/c --out",
		"show ~ada/b a/~/b":                      "show ~ada/b a/~/b",
	} {
		got := expandHome(root, strings.Fields("rollout "+typed))
		if strings.Join(got[1:], " ") != want {
			t.Errorf("%s became %q", typed, got)
		}
	}
}
