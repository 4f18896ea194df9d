package config

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// Pins is [Config.Values] for what is stored to tell whether work can be gone
// on with. A setting that came after the first release is left out while it has
// its default, so that adding one voids nothing that users have stored.
//
// The default of such a setting must thus be what happened before it existed,
// and can never change.
func (c *Config) Pins(keys ...string) map[string]string {
	defaults := parsedDefault()
	values, usual := c.Values(keys...), defaults.Values(keys...)
	maps.DeleteFunc(values, func(key, value string) bool { return value == usual[key] && !firstRelease(key) })
	return values
}

// Added returns the settings that came after the first release and shape a model's prompts or replies.
func Added() []string {
	defaults := parsedDefault()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(defaults.Values("env", "sampling", "systems"))), firstRelease)
}

// JSONPins is [Config.Pins] with each value as [Config.SetJSON] takes it.
func (c *Config) JSONPins(keys ...string) map[string]json.RawMessage {
	values := map[string]json.RawMessage{}
	for key := range c.Pins(keys...) {
		s, _ := c.find(key)                                // it was just listed
		values[key], _ = json.Marshal(s.value.Interface()) // numbers are finite
	}
	return values
}

// SetJSON is [Config.Set] for a value in JSON.
func (c *Config) SetJSON(key string, raw json.RawMessage) error {
	var list []string
	if strings.HasPrefix(string(raw), "[") && json.Unmarshal(raw, &list) == nil {
		return c.SetList(key, list)
	}
	var text string
	if json.Unmarshal(raw, &text) != nil {
		text = string(raw)
	}
	return c.Set(key, text)
}

// Take gives a setting the value that it has in from, and reports whether that changed it.
func (c *Config) Take(from *Config, key string) (changed bool) {
	s, err := c.find(key)
	if err != nil || maps.Equal(c.Values(key), from.Values(key)) {
		return false
	}
	s.value.Set(from.at(s.leaf).value)
	return true
}

// firstRelease reports whether [Config.Pins] gives a setting at its default too.
func firstRelease(key string) bool {
	dot := strings.LastIndexByte(key, '.')
	return slices.Contains(strings.Fields(alwaysPinned[key[:max(dot, 0)]]), key[dot+1:])
}

// alwaysPinned has the first release's keys, by section. Stored digests cover
// them, so this list never changes.
var alwaysPinned = map[string]string{
	"":      "seed",
	"tasks": "shuffle",
	"env": `dialect layout questions drop chunk_tokens chunk_overlap chunk_documents top_k capacity scratchpad_tokens
		retrieved_tokens query_tokens query_instruction extra_answer_tries extra_chunk_tries web_calls templates`,
	"policy":           "api thinking stop_token_ids",
	"sampling":         "temperature top_p top_k min_p repetition_penalty presence_penalty frequency_penalty max_tokens",
	"embedder":         "truncate",
	"rollout":          "group_size",
	"train":            "max_staleness",
	"trainer":          "model lora_rank lora_alpha",
	"web":              "results page_kb",
	"systems":          "top_k dense_top_k chunk_chars summary_tokens record_tokens random_retrieval",
	"systems.calls":    "temperature max_tokens thinking schema",
	"systems.reranker": "url model concurrency timeout attempts",
	"systems.answerer": "url model api tokenizer temperature max_tokens thinking",
	"systems.http":     "url concurrency timeout attempts",
	"systems.fluxmem": `graph carry chunk_chars stage1 top_k episodes bm25_weight verify_weight stage2 rounds stage3 clusters
		skill_rounds epsilon`,
	"systems.memforest": `cell_turns cell_chars cell_gap topic_phrases cell_facts same_fact session_fanout entity_fanout
		scene_fanout summary_words entity_words concurrency trees beam emb_beam emb_facts`,
}
