package systems_test

import (
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/memory/systems"
)

func TestWhichSystemsHeedASetting(t *testing.T) {
	for key, want := range map[string]string{
		"env.top_k":                "crud memagent",
		"env.chunk_overlap":        "crud fluxmem memagent",
		"env.query_tokens":         "crud fluxmem memagent",
		"systems.top_k":            "http rag rag2",
		"systems.calls.max_tokens": "fluxmem memforest memforest-emb",
		"systems.memforest.trees":  "memforest memforest-emb",
	} {
		var heed []string
		for _, name := range systems.Names() {
			if kind, _ := (systems.Settings{}).Find(name); !kind.Ignores(key) {
				heed = append(heed, name)
			}
		}
		if got := strings.Join(heed, " "); got != want {
			t.Errorf("%s is heeded by %s; want %s", key, got, want)
		}
	}
}
