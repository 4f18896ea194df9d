package config_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/config"
)

var pathKeys = strings.Fields(`tasks.files eval.files env.templates policy.tokenizer policy.chat_template policy.model
	embedder.model trainer.model systems.fluxmem.graph systems.answerer.tokenizer web.corpus web.cache
	fleet.tls_cert fleet.tls_key serve.tls_cert serve.tls_key`)

func valueOf(c config.Config, key string) string { return strings.Trim(c.Values(key)[key], "[]") }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestHomeIsExpandedInEveryPath(t *testing.T) {
	t.Setenv("HOME", "/home/ada")
	c := config.Default()
	for _, key := range append([]string{"train.server_folder", "train.server_args"}, pathKeys...) {
		must(t, c.Set(key, "~/x"))
		if got := valueOf(c, key); got != "/home/ada/x" {
			t.Errorf("%s is %s", key, got)
		}
	}
	must(t, c.Set("eval.server_path", "~/a=~/b"))
	if c.Eval.ServerPath != "/home/ada/a=/home/ada/b" {
		t.Error(c.Eval.ServerPath)
	}
}

func TestARunsSettingsWorkFromAnyFolder(t *testing.T) {
	for _, name := range []string{"elsewhere", "in place", "moved", "with no starting folder"} {
		t.Run(name, func(t *testing.T) {
			project := filepath.Join(t.TempDir(), "project")
			run := filepath.Join("runs", "a")
			must(t, os.MkdirAll(filepath.Join(project, run, "templates"), 0o777))
			t.Chdir(project)
			c := config.Default()
			for _, key := range pathKeys {
				must(t, os.WriteFile(key, nil, 0o666))
				must(t, c.Set(key, key))
			}
			must(t, c.Set("eval.files", "eval.f*"))
			must(t, c.Set("trainer.model", "Qwen/Qwen3-8B"))
			text, err := c.FolderYAML()
			if name == "with no starting folder" {
				text, err = c.YAML()
			}
			must(t, err)
			must(t, os.WriteFile(filepath.Join(run, "config.yaml"), text, 0o666))
			must(t, os.WriteFile(filepath.Join(run, "run.json"), nil, 0o666))
			if name == "moved" {
				must(t, os.Rename(project, project+"2"))
				project += "2"
			}
			if name != "in place" {
				t.Chdir(t.TempDir())
			}

			loaded, err := config.Load(filepath.Join(project, run, "config.yaml"))
			must(t, err)
			for _, key := range pathKeys {
				want := filepath.Join(project, valueOf(c, key))
				if name == "in place" || key == "trainer.model" {
					want = valueOf(c, key)
				} else if key == "env.templates" && name != "elsewhere" {
					want = filepath.Join(project, run, "templates")
				}
				if got := valueOf(loaded, key); got != want {
					t.Errorf("%s is %s, not %s", key, got, want)
				}
			}
		})
	}
}
