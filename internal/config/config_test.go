package config_test

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/memroll/memroll/configs"
	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/platform/fault"
)

func load(t *testing.T, text string) (config.Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "c.yaml")
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	c, err := config.Load(path)
	if err == nil {
		err = c.Check()
	}
	return c, err
}

func TestTheDescriptionGivesEveryKeyWithItsDefault(t *testing.T) {
	c := config.Default()
	all, _ := c.YAML()
	var want, got map[string]any
	if yaml.Unmarshal(all, &want) != nil || yaml.Unmarshal(config.Described(), &got) != nil {
		t.Fatal("not YAML")
	}
	if !reflect.DeepEqual(keysOf(got), keysOf(want)) {
		t.Errorf("described %v\nsaved %v", keysOf(got), keysOf(want))
	}
	if again, err := load(t, string(config.Described())); err != nil || !again.IsDefault() {
		t.Errorf("%v\n%+v", err, again)
	}
	if !reflect.DeepEqual(c.Env.Config, env.DefaultConfig()) {
		t.Errorf("the default is %+v, but env has %+v", c.Env.Config, env.DefaultConfig())
	}
}

func keysOf(section map[string]any) map[string]any {
	keys := map[string]any{}
	for key, value := range section {
		inner, _ := value.(map[string]any)
		keys[key] = keysOf(inner)
	}
	return keys
}

func TestEachCallerGetsDefaultsOfItsOwn(t *testing.T) {
	config.Default().Eval.Systems[0] = "changed"
	if got := config.Default().Eval.Systems[0]; got != "crud" {
		t.Errorf("the default system is %s", got)
	}
}

func TestEveryPresetLoadsAndSurvivesBeingSaved(t *testing.T) {
	for _, name := range configs.Names() {
		c, err := config.Load(name)
		if err != nil {
			t.Fatal(err)
		}
		c.Tasks.Files, c.Policy.Model, c.Judge.URL = []string{"a, b.json", "null"}, "1e3", "http://judge.invalid"
		saved, _ := c.YAML()
		if again, err := load(t, string(saved)); err != nil || !reflect.DeepEqual(again, c) {
			t.Errorf("%s: %v\n%+v\n%+v", name, err, c, again)
		}
	}
}

func TestTheReleasedPresetBuildsOnThePapers(t *testing.T) {
	c, _ := config.Load("atommem-released")
	if c.Env.Dialect != "released" || c.Rollout.GroupSize != 8 || c.Policy.Thinking != "on" || !strings.HasSuffix(c.Env.QueryInstruction, "\nQuery:") {
		t.Errorf("%+v", c)
	}
}

func TestSpellingsOfOneFile(t *testing.T) {
	want, _ := load(t, "env:\n  drop: [read, delete]\npolicy:\n  thinking: off\n")
	for _, text := range []string{
		"\ufeffenv:\r\n  drop: read, delete\r\npolicy:\r\n  thinking: false\r\n",
		"env:\n drop:\n  - read\n  - delete\npolicy:\n    thinking:\toff\t\n",
		"preset: ' Default'\r\renv.drop: [read, delete]\rpolicy.thinking: off",
		"\xff\xfe" + strings.Join(strings.Split("env.drop: read,delete\r\npolicy.thinking: off\r\n", ""), "\x00") + "\x00",
		"env.drop: [read, delete]\npolicy.thinking: off\nsystems:\n  has_no_settings: {}\nweb: {}\n",
		"---\nenv.drop: [read, delete]\npolicy.thinking: \"Off\t\"\njudge:\n---\n",
		`{"env": {"drop": ["read", "delete"], "templates": null}, "policy": {"thinking": "off"}}`,
	} {
		if got, err := load(t, text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestSpellingsOfOneValue(t *testing.T) {
	t.Setenv("HOME", "/home/ada")
	for _, c := range []struct{ key, typed, want string }{
		{"seed", "\t1_000\r", "1000"},
		{"seed", `"4e3"`, "4000"},
		{"seed", "8.0", "8"},
		{"seed", "9007199254740993", "9007199254740993"},
		{"tasks.shuffle", "0", "false"},
		{"policy.timeout", "1 h 30 M", "1h30m0s"},
		{"policy.urls", `["a:1/", 'http://b:2/v1/',]`, "[a:1 http://b:2/v1]"},
		{"policy.urls", `"a:1","b:2"`, "[a:1 b:2]"},
		{"policy.urls", "[::1]:8000", "[[::1]:8000]"},
		{"judge.url", "http://a/?key=x/", "http://a/?key=x/"},
		{"tasks.files", "~/data/,b.json\t", "[/home/ada/data b.json]"},
		{"env.templates", "/", "/"},
		{"policy.tokenizer", "Qwen/Qwen3-8B/", "Qwen/Qwen3-8B"},
		{"trainer.model", "'Qwen/Qwen3-8B/'", "Qwen/Qwen3-8B"},
		{"fleet.address", "host:4222/", "host:4222"},
		{"policy.model", " /models/qwen/\r", "/models/qwen/"},
		{"env.query_instruction", `"a/" `, `"a/" `},
	} {
		settings := config.Default()
		if err := settings.Set(c.key, c.typed); err != nil || settings.Values(c.key)[c.key] != c.want {
			t.Errorf("%s=%q: got %q, %v; want %q", c.key, c.typed, settings.Values(c.key), err, c.want)
		}
	}
}

func TestBadFilesAndTheirMessages(t *testing.T) {
	for text, want := range map[string]string{
		"":                                "c.yaml holds no settings",
		"env:\n  top_k: 1\n\tcapacity: 2": "c.yaml:3: not valid YAML: it is indented with a tab",
		"seed: 1\n\nenv:\n\ttop_k: 1\n\tcapacity: 2":                    "c.yaml:4: not valid YAML: it is indented with a tab; use spaces",
		"seed: 1\nenv:\n  top_k: 1\n  capacity: 1\n drop: read\njudge:": "c.yaml:5: not valid YAML",
		"seed: 1\ntasks.files: *.json":                                  "c.yaml:2: not valid YAML: did not find expected alphabetic or numeric character; put quotes",
		"seed: 1\n\ntasks.files: *train\nenv:":                          "c.yaml:3: not valid YAML: unknown anchor",
		"seed:\u00a01\nenv.top_k: 1":                                    "c.yaml:2: not valid YAML: a no-break space",
		"```yaml\nseed: 1\n```":                                         "c.yaml:1: not valid YAML: remove the Markdown fence",
		"seed: 1\n# caf\xe9":                                            "c.yaml:2: the text is not UTF-8",
		strings.Repeat("#\n", 600_000):                                  "c.yaml is larger than 1 MiB",
		"env.chunk_tokens: 4.000":                                       "it must be a whole number",
		"env.chunk_tokens: 1.25e1":                                      "it must be a whole number",
		"policy.timeout: 1 5s":                                          "with its unit",
		"- a":                                                           "c.yaml:1: expected `key: value` lines",
		"env: [":                                                        "c.yaml:1: not valid YAML",
		"seed: 1\n---\nseed: 2":                                         "more than one YAML document",
		"seed: 1\nseed: 2":                                              "c.yaml:2: seed is already given on line 1",
		"env.top_k: 1\nenv:\n  top_k: 2":                                "c.yaml:3: env.top_k is already given on line 1",
		"preset: paper":                                                 `c.yaml:1: there is no preset "paper"`,
		"env:\n  chunk_token: 1":                                        `c.yaml:2: unknown setting "env.chunk_token"; did you mean env.chunk_tokens?`,
		"group_size: 8":                                                 "did you mean rollout.group_size?",
		"policy:\n  max_tokens: 8":                                      "did you mean sampling.max_tokens?",
		"samplng:\n  top_p: 1":                                          "did you mean sampling?",
		"env: 3":                                                        "env is a section",
		"seed: {}":                                                      "seed takes a value, not further keys",
		"seed: [1]":                                                     "seed takes one value, not a list",
		"seed: {a: 1}":                                                  "seed takes a value, not further keys",
		"seed:":                                                         `seed is ""; it must be a whole number`,
		"env.top_k: 2.5":                                                `env.top_k is "2.5"; it must be a whole number`,
		"env.top_k: 99999999999":                                        "fits in 32 bits",
		"env.top_k: 0":                                                  "c.yaml:1: env.top_k is 0; it must be from 1",
		"env.chunk_overlap: 2e9":                                        "it must be from 0 to 1073741824",
		"env.layout: first":                                             `env.layout is "first"; it must be one of shared-prefix, chunk-last`,
		"env.drop: [[read]]":                                            "item 1 of env.drop must be a plain value",
		"sampling.temperature: .nan":                                    "it must be a number",
		"sampling.temperature: 0.001":                                   "use 0 or at least 0.01",
		"sampling.top_p: 0":                                             "it must be above 0",
		"policy.timeout: 30":                                            "with its unit",
		"policy.api: text":                                              "it must be one of tokens, chat",
		"policy.stop_token_ids: [-1]":                                   "it must be at least 0",
		"embedder.truncate: maybe":                                      "it must be true or false",
		"reward.metric: judge":                                          "--judge URL",
		"tasks.min_questions: 11":                                       "above tasks.max_questions",
		"preset: atommem\ntrain.max_staleness: 1":                       "set train.placement=separate",
	} {
		if _, err := load(t, text); !fault.IsInput(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q: got %v, want %q", text, err, want)
		}
	}
}

func TestWebSettingsThatCannotWorkAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"web: {backend: local}":                                 "web.corpus",
		"web: {corpus: a.json}":                                 "web.backend is none",
		"web: {backend: replay, cache: ''}":                     "web.cache",
		"web: {reader: {url: 'https://a.invalid/?key=secret'}}": "web.reader.url",
		"web: {search: {url: 'https://me:secret@a.invalid'}}":   "web.search.url",
	} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestConcurrencyIsTheUsersOrFollowsTheReplicas(t *testing.T) {
	for text, want := range map[string]int{
		"policy: {urls: [a, b]}":                                256,
		"policy: {urls: [a, b, c, d]}":                          384,
		"policy: {urls: [a, b, c, d], concurrency: 8}":          8,
		"policy: {urls: [a, b, c, d]}\nfleet: {address: 'a:1'}": 256,
	} {
		if c, err := load(t, text); err != nil || c.Concurrency() != want {
			t.Errorf("%s: got %d, %v; want %d", text, c.Concurrency(), err, want)
		}
	}
}
