package command_test

import (
	"context"
	"io"
	"strings"
	"testing"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/testkit/testenv"
)

func TestThePresetsEmbedderIsOnlyForACommandThatStartsItsPolicyAndNamesNone(t *testing.T) {
	const paper = "Qwen/Qwen3-Embedding-0.6B"
	t.Chdir(testenv.Folder(t, map[string]string{"old/run.json": "{}", "new/run.json": `{"added_settings": ["launch.embedder"]}`}))
	// Each is embedder.model, then what is left of launch.embedder.
	for args, want := range map[string][2]string{
		"--model m":                        {paper, ""},
		"--model m --out new":              {paper, ""},
		"--model m --out old":              {},
		"--model m --policy localhost:1":   {},
		"--model m --embedder localhost:1": {},
		"--model m --set embedder.model=":  {},
		"--model m --set embedder.model=e": {"e", ""},
		"":                                 {"", paper},
	} {
		cmd := &cli.Command{Flags: command.SettingsFlags(command.Common, &cli.StringFlag{Name: "out"}), ErrWriter: io.Discard}
		cmd.Action = func(_ context.Context, cmd *cli.Command) error {
			c, err := command.Settings(cmd)
			if got := [2]string{c.Embedder.Model, c.Launch.Embedder}; got != want {
				t.Errorf("%q gives %q, want %q", args, got, want)
			}
			return err
		}
		testenv.Must(t, cmd.Run(t.Context(), strings.Fields("rollout --config atommem "+args)))
	}
}
