package config_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/platform/settings"
	"github.com/memroll/memroll/internal/testkit/testenv"
)

func TestCodeIsTakenAsPeopleTypeIt(t *testing.T) {
	t.Setenv("HOME", "/home/ada")
	c := config.Default()
	for typed, want := range map[string]string{
		` "my hooks/r.py:pay" `: "my hooks/r.py:pay",
		`'~/r.py': pay`:         "/home/ada/r.py:pay",
		`"r.py" : "größe"`:      "r.py:größe",
		`a:b/it's.py:_f2`:       "a:b/it's.py:_f2",
		`""`:                    "",
	} {
		must(t, c.Set("reward.function", typed))
		if c.Reward.Function != want {
			t.Errorf("%s gives %q", typed, c.Reward.Function)
		}
	}
	for _, typed := range []string{"r.py", "r.py:", "pkg.r:pay", "r.py::pay", "r.py:pay()", "r.py:A.b", `r.py:pay"`, ":pay"} {
		err := c.Set("env.module", typed)
		if err == nil || !strings.Contains(err.Error(), "it must be FILE.py:NAME") {
			t.Errorf("%s gives %v", typed, err)
		}
	}
	testenv.Set(t, &c, "reward.function=r.py:pay", "reward.url=localhost:1")
	if err := c.Check(); err == nil || !strings.Contains(err.Error(), "reward.function and reward.url") {
		t.Errorf("two rewards give %v", err)
	}
}

func TestARunsCodeIsFoundFromAnyFolder(t *testing.T) {
	project := testenv.Folder(t, map[string]string{"project/r.py": "", "project/run/run.json": ""}) + "/project"
	t.Chdir(project)
	c := config.Default()
	must(t, c.Set("reward.function", "r.py:pay"))
	text, err := c.FolderYAML()
	must(t, err)
	must(t, os.WriteFile("run/config.yaml", text, 0o666))
	t.Chdir(testenv.Folder(t, map[string]string{"r.py": ""}))
	check := func(project string) {
		loaded, err := config.Load(filepath.Join(project, "run", "config.yaml"))
		must(t, err)
		if loaded.Reward.Function != project+"/r.py:pay" || loaded.Env.Module != "" {
			t.Errorf("got %q and %q", loaded.Reward.Function, loaded.Env.Module)
		}
	}
	check(project)
	must(t, os.Remove("r.py"))
	must(t, os.Rename(project, project+"2"))
	check(project + "2")
}

func TestStoredSettingsNeitherNameAHookNorDropOne(t *testing.T) {
	isHook := func(s settings.Setting) bool { return s.Kind() == settings.Code || s.Key == "reward.url" }
	keys := new(config.Config).Settings().Where(isHook).Keys()
	if len(keys) < 3 {
		t.Fatal(keys)
	}
	for _, key := range keys {
		with, without := config.Default(), config.Default()
		must(t, with.Set(key, "hook.py:f"))
		if without.Take(&with, key) || with.Take(&without, key) {
			t.Errorf("%s is taken from stored settings", key)
		}
	}
}

func TestARewardsRouteIsSavedAsTyped(t *testing.T) {
	c := config.Default()
	must(t, c.Set("reward.url", ` "http://localhost:9/reward/" `))
	text, err := c.YAML()
	must(t, err)
	if !strings.Contains(string(text), "url: http://localhost:9/reward/\n") {
		t.Errorf("%s is saved otherwise", c.Reward.URL)
	}
}
