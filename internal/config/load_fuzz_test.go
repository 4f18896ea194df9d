package config_test

import (
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/platform/fault"
)

// survivesSaving checks that a run folder's config.yaml would resume c's run.
func survivesSaving(t *testing.T, c config.Config) {
	saved, err := c.YAML()
	if err != nil {
		t.Fatal(err)
	}
	again, err := config.Parse("saved", saved)
	if err != nil {
		t.Fatal(err)
	}
	// Addresses lose their secrets on the way.
	keys := []string{"seed", "tasks", "env", "sampling", "rollout", "train", "trainer", "eval", "web", "policy.model", "policy.tokenizer"}
	back := again.Values(keys...)
	for key, want := range c.Values(keys...) {
		if got := back[key]; got != want {
			t.Fatalf("%s was %q and came back as %q", key, want, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		"preset: atommem\nseed: 1e3\nenv:\n  drop: [read]\n  query_instruction: |\n    a\n",
		"policy:\n\turls:\n\t\t- a:1/\n\ttimeout: 1 m\n",
		"tasks: {files: &f [a, 'b/']}\neval.files: *f\n---\n",
		"\xff\xfes\x00:\x00",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if c, err := config.Parse("c.yaml", []byte(text)); err == nil {
			_ = c.Check()
			survivesSaving(t, c)
		} else if !fault.IsInput(err) || !strings.HasPrefix(err.Error(), "c.yaml") || strings.Contains(err.Error(), "\n") {
			t.Fatalf("not one line about the file: %q", err)
		}
	})
}

func FuzzSet(f *testing.F) {
	for _, key := range []string{"seed", "tasks.files", "env.templates", "env.query_instruction", "policy.model", "train.server_args", "sampling.top_p"} {
		f.Add(key, `["1/", '~/b']`)
	}
	f.Add("env.query_instruction", "caf\xe9")
	f.Fuzz(func(t *testing.T, key, value string) {
		c := config.Default()
		if err := c.Set(key, value); err == nil {
			survivesSaving(t, c)
		} else if strings.Contains(err.Error(), "\n") {
			t.Fatalf("not one line: %q", err)
		}
	})
}
