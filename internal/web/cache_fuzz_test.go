package web

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/platform/fault"
)

// A file of the cache is used only if it is of our format and answers what was
// asked. A replay refuses any other by name, and a live run only a newer one.
func FuzzCacheFile(f *testing.F) {
	const asked = "search Ada"
	files, _ := filepath.Glob("testdata/cache_v1/*/*.json")
	for _, path := range files {
		text, _ := os.ReadFile(path)
		f.Add(text)
	}
	for _, text := range []string{"", "null", `{"format":2,"links":0}`, `{"format":1,"asked":"search Ada","links":[{"title":"\ud800"},null],"passing":true}`} {
		f.Add([]byte(text))
	}
	path := filepath.Join(f.TempDir(), "entry.json")
	f.Fuzz(func(t *testing.T, text []byte) {
		if err := os.WriteFile(path, text, 0o644); err != nil {
			t.Fatal(err)
		}
		var stored struct {
			Format  int
			Asked   string
			Links   []env.Link
			Page    env.Page
			Passing bool
		}
		sound := json.Unmarshal(text, &stored) == nil && stored.Format == 1 && stored.Asked == asked
		replayed, ok, err := (&cache{}).load(path, asked)
		if ok && (!sound || !reflect.DeepEqual(replayed, result{stored.Links, stored.Page, stored.Passing})) {
			t.Errorf("a replay takes it as %+v", replayed)
		}
		if ok == (err != nil) || err != nil && (fault.KindOf(err) == fault.Transient || !strings.Contains(err.Error(), path)) {
			t.Errorf("in a replay: %v, %v", ok, err)
		}
		newer := fault.IsFatal(err)
		if _, kept, err := (&cache{serper: &service{}}).load(path, asked); (err != nil) != newer || kept && !ok || ok && !kept && !replayed.Passing {
			t.Errorf("in a live run: %v, %v", kept, err)
		}
	})
}
