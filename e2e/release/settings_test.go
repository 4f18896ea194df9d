package release

import (
	"context"
	"io"
	"os"
	"testing"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/config"
)

// underNewerPreset returns what a command makes of a folder's own settings, over
// a preset that has since come to set env.prompts.
func underNewerPreset(t *testing.T, text, out string, flags ...string) (c config.Config) {
	t.Helper()
	if err := os.WriteFile("newer.yaml", []byte(text+"env.prompts: short\n"), 0o666); err != nil {
		t.Fatal(err)
	}
	cmd := cli.Command{
		Flags: append(command.SettingsFlags(nil), command.OutFlag()), ErrWriter: io.Discard,
		Action: func(_ context.Context, cmd *cli.Command) (err error) {
			c, err = command.Settings(cmd)
			return err
		},
	}
	if err := cmd.Run(t.Context(), append([]string{"memroll", "--config", "newer.yaml", "--out", out}, flags...)); err != nil {
		t.Fatal(err)
	}
	return c
}

func TestARunKeepsWhatItHadBeforeASettingExisted(t *testing.T) {
	enter(t, "web.yaml")
	text := read(t, "web.yaml")
	for range 2 { // the first resume rewrites run.json
		resumeWeb(t, underNewerPreset(t, text, "web"), "web")
	}
	if c := underNewerPreset(t, text, "web", "--set", "env.prompts=short"); c.Env.Prompts != "short" {
		t.Error("a setting that was given by name is lost")
	}
	resumeWeb(t, underNewerPreset(t, text, "new", "--set", "env.prompts=full"), "new")
	if c := underNewerPreset(t, text, "new"); c.Env.Prompts != "short" {
		t.Error("a run that knows the setting overrides the user's file")
	}
}

func TestAnEvaluationKeepsWhatItHadBeforeASettingExisted(t *testing.T) {
	enter(t, "eval.yaml")
	text := read(t, "eval.yaml")
	if s, _, _ := evaluate(t, underNewerPreset(t, text, "eval")); s.Reused != 26 {
		t.Errorf("%d answers were reused", s.Reused)
	}
	if _, steps, _ := evaluate(t, underNewerPreset(t, text, "eval")); steps > 0 {
		t.Errorf("the second time, the policy took %d steps", steps)
	}
}
