package config_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/platform/settings"
)

// Folders and checkpoints that users have stored hold exactly these keys at the defaults.
func TestThePinsOfTheFirstRelease(t *testing.T) {
	const (
		env = `env.dialect env.layout env.questions env.drop env.chunk_tokens env.chunk_overlap env.chunk_documents env.top_k
			env.capacity env.scratchpad_tokens env.retrieved_tokens env.query_tokens env.query_instruction env.extra_answer_tries
			env.extra_chunk_tries policy.thinking policy.stop_token_ids embedder.truncate `
		sampling = `sampling.temperature sampling.top_p sampling.top_k sampling.min_p sampling.repetition_penalty
			sampling.presence_penalty sampling.frequency_penalty sampling.max_tokens `
		run = env + "seed tasks.shuffle rollout.group_size embedder.model judge.model "
		web = "env.web_calls web.results web.page_kb"
	)
	c, online := config.Default(), config.Default()
	online.Web.Backend = "replay"
	for name, pins := range map[string]struct {
		got  map[string]string
		want string
	}{
		"run":            {c.RunPins(), run},
		"web run":        {online.RunPins(), run + web},
		"training":       {c.TrainPins(), "trainer.model trainer.lora_rank trainer.lora_alpha train.max_staleness"},
		"evaluation":     {c.EvalPins(nil), env + sampling + "policy.api"},
		"web evaluation": {online.EvalPins(nil), env + sampling + "policy.api env.web_calls"},
		"a system's evaluation": {c.EvalPins(c.Values("systems.top_k", "systems.reranker", "systems.http", "systems.answerer", "systems.fluxmem.graph", "systems.memforest.concurrency")),
			env + sampling + "policy.api systems.top_k systems.answerer.api systems.answerer.temperature systems.answerer.max_tokens systems.answerer.thinking"},
		"checkpoint":     {c.CheckpointSettings().Pins(), env + sampling + "env.web_calls"},
		"web checkpoint": {online.CheckpointSettings().Pins(), env + sampling + web},
	} {
		got, want := slices.Sorted(maps.Keys(pins.got)), slices.Sorted(strings.FieldsSeq(pins.want))
		if !slices.Equal(got, want) {
			t.Errorf("%s:\n got %v\nwant %v", name, got, want)
		}
	}
}

func TestNoNewSettingClaimsToBeFromTheFirstRelease(t *testing.T) {
	const want = 99
	if got := len(new(config.Config).Settings().Where(settings.Setting.FirstRelease)); got != want {
		t.Errorf("%d settings have the v1 tag, not %d; a new setting must not have it, or stored runs would not resume", got, want)
	}
}

// env.prompts came after the first release.
func TestALaterSettingIsPinnedOnlyAwayFromItsDefault(t *testing.T) {
	c := config.Default()
	for _, want := range []string{"", "short"} {
		for _, pins := range []map[string]string{c.RunPins(), c.EvalPins(nil), c.CheckpointSettings().Pins()} {
			if pins["env.prompts"] != want || pins["env.top_k"] != "6" {
				t.Errorf("with env.prompts=%s: %v", c.Env.Prompts, pins)
			}
		}
		c.Env.Prompts = "short"
	}
}

// A setting that the first release had, but that is listed as added, would be
// reset to its default when that release's runs are resumed.
func TestOnlyLaterSettingsAreListedAsAdded(t *testing.T) {
	added := config.Added()
	if !slices.Contains(added, "env.prompts") {
		t.Errorf("env.prompts is missing from %v", added)
	}
	for _, key := range []string{"policy.chat_template", "embedder.model", "judge.model", "rollout.groups_per_batch", "reward.metric"} {
		if slices.Contains(added, key) {
			t.Errorf("%s is listed", key)
		}
	}
}

func TestEveryFieldsTagsAreSound(t *testing.T) {
	scopes := []settings.Scope{settings.Run, settings.Train, settings.Eval, settings.Checkpoint, settings.Memory}
	kinds := []settings.Kind{"", settings.Path, settings.Code, settings.RemotePath, settings.PathPair, settings.Name, settings.Address, settings.Listen, settings.Verbatim}
	for _, s := range new(config.Config).Settings() {
		if s.Tag.Get("yaml") == "" || s.Tag.Get("help") == "" {
			t.Errorf("%s needs a yaml tag and a help tag", s.Key)
		}
		if !slices.Contains(kinds, s.Kind()) {
			t.Errorf("%s has the kind %q; the kinds are %q", s.Key, s.Kind(), kinds)
		}
		if (strings.HasSuffix(s.Key, "url") || strings.HasSuffix(s.Key, "urls")) && s.Kind() != settings.Address {
			t.Errorf(`%s needs kind:"address", or a secret in it would be saved`, s.Key)
		}
		if _, texts := s.Value().([]string); texts && s.In("reward") && len(s.Choices()) == 0 {
			t.Errorf("%s needs choices, or a type with a syntax of its own: `grpo verify` would split its items at spaces", s.Key)
		}
		if who := s.Tag.Get("heeded"); who != "" && (!s.In("env") || who != "web" && who != "all") {
			t.Errorf(`%s is heeded by %q; that tag is "web" or "all", and only for settings under env`, s.Key, who)
		}
		for _, scope := range s.Scopes() {
			if !slices.Contains(scopes, scope) {
				t.Errorf("%s is fixed for %q; the scopes are %q", s.Key, scope, scopes)
			}
		}
	}
}

func TestNoAddressIsSavedWithItsSecret(t *testing.T) {
	const address = "http://me:secret@a.invalid/v1?key=secret"
	c := config.Default()
	addresses := c.Settings().Where(func(s settings.Setting) bool { return s.Kind() == settings.Address })
	for _, s := range addresses {
		must(t, s.Set(address))
	}
	saved, err := c.YAML()
	must(t, err)
	if strings.Contains(string(saved), "secret") || strings.Count(string(saved), "http://a.invalid/v1") != len(addresses) {
		t.Errorf("saved:\n%s", saved)
	}
	if c.Policy.URLs[0] != address || c.Judge.URL != address {
		t.Errorf("saving changed the settings in use: %v, %v", c.Policy.URLs, c.Judge.URL)
	}
}
