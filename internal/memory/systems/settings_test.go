package systems_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/memory/factory"
	"github.com/memroll/memroll/internal/memory/systems"
)

// Otherwise a file would be reused after a change to a setting that it was built with.
func TestASystemThatSavesHasASectionThatIsFixedForItsFiles(t *testing.T) {
	for line, value := range reflect.ValueOf(systems.Table{}).Fields() {
		for _, f := range value.Interface().(factory.Provider).Factories() {
			if f.Saves != factory.SavesNothing && (line.Tag.Get("yaml") == ",inline" || line.Tag.Get("fixed") != "eval memory") {
				t.Errorf(`%s saves a file, so give its line in the table a key and fixed:"eval memory"`, f.Name)
			}
		}
	}
}

func TestNoTwoSystemsHaveOneName(t *testing.T) {
	var names []string
	for _, value := range reflect.ValueOf(systems.Table{}).Fields() {
		for _, f := range value.Interface().(factory.Provider).Factories() {
			names = append(names, f.Name)
		}
	}
	if len(names) != len(systems.Names()) {
		t.Errorf("the table has %q", names)
	}
}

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
