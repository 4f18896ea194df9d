package systems

import (
	"maps"
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/config"
)

// browsingKeys are the settings under env that every system on the web heeds.
var browsingKeys = []string{"env.web_calls", "env.chunk_tokens", "env.chunk_overlap", "env.query_tokens"}

// Ignores reports whether a setting has no effect on the named system's answers.
func Ignores(name, key string) bool {
	k, wrappers, _ := parse(name)
	name, _, _ = strings.Cut(name, "+")
	among := func(names ...string) bool {
		return slices.Contains(names, name) || slices.ContainsFunc(wrappers, func(w string) bool { return slices.Contains(names, w) })
	}
	section, rest, _ := strings.Cut(key, ".")
	switch {
	case section == "web", slices.Contains(browsingKeys, key):
		return !k.web
	case section == "env":
		return !Trainable(name) && rest != "dialect" && rest != "query_instruction"
	case section != "systems":
		return false
	}
	switch own, _, _ := strings.Cut(rest, "."); own {
	case "top_k":
		return !among("rag", "rag2", "http", wrapSource)
	case "chunk_chars", "reranker":
		return !among("rag", "rag2", wrapSource)
	case "dense_top_k":
		return !among("rag-dense")
	case "summary_tokens":
		return !among("memagent")
	case "record_tokens":
		return !among(wrapRecursive)
	case "calls":
		return k.prompts == ""
	default: // A section with a kind's name is for that kind and its variants, such as memforest-emb.
		_, owned := kinds[own]
		return owned && name != own && !strings.HasPrefix(name, own+"-")
	}
}

// Trainable reports whether the named system is the policy in its environment.
func Trainable(name string) bool {
	name, _, _ = strings.Cut(name, "+")
	return name == "crud" || name == "memagent"
}

// Adjusted returns the settings under which the named system plays.
func Adjusted(name string, c config.Config) config.Config {
	if k, _, _ := parse(name); k.adjust != nil {
		k.adjust(&c)
	}
	return c
}

// settingsOf returns the settings under systems that apply to the named system.
func settingsOf(name string, c *config.Config) map[string]string {
	values := c.Pins("systems")
	maps.DeleteFunc(values, func(key, _ string) bool { return Ignores(name, key) })
	return values
}
