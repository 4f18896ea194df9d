package web_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/client"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/web"
)

// A file of the cache is shown only if it is of our format and answers what
// was asked. Any other is refused by name.
func FuzzCacheFile(f *testing.F) {
	c := config.Default().Web
	c.Backend, c.Cache, c.Results = config.WebReplay, f.TempDir(), 2
	if err := os.CopyFS(c.Cache, os.DirFS("testdata/cache_v1")); err != nil {
		f.Fatal(err)
	}
	tools, err := web.Open(f.Context(), f.Context(), web.Options{Web: c})
	if err != nil {
		f.Fatal(err)
	}
	files, _ := filepath.Glob(filepath.Join(c.Cache, "*", "*.json"))
	for _, path := range files {
		text, _ := os.ReadFile(path)
		f.Add(text)
	}
	for _, text := range []string{"", "null", `{"format":2,"links":0}`, `{"format":1,"asked":"search Ada","links":[{"title":"\ud800"},null,{}]}`} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		for _, path := range files {
			if err := os.WriteFile(path, text, 0o644); err != nil {
				t.Fatal(err)
			}
		}
		var stored struct {
			Format int
			Asked  string
			Links  []env.Link
			Page   env.Page
		}
		sound := json.Unmarshal(text, &stored) == nil && stored.Format == 1
		links, page, errs := both(t.Context(), tools)
		for i, asked := range []string{"search Ada", "open " + ada + " (512 KB)"} {
			switch err := errs[i]; {
			case err == nil && (!sound || stored.Asked != asked):
				t.Errorf("the file was taken for %q", asked)
			case err != nil && (client.KindOf(err) == client.Transient || !strings.Contains(err.Error(), c.Cache)):
				t.Errorf("%s: a %v error: %v", asked, client.KindOf(err), err)
			}
		}
		if errs[0] == nil && !slices.Equal(links, stored.Links[:min(len(stored.Links), c.Results)]) {
			t.Errorf("%+v is shown as %+v", stored.Links, links)
		}
		if errs[1] == nil && (page != stored.Page || !utf8.ValidString(page.Text+page.Problem)) {
			t.Errorf("%+v is shown as %+v", stored.Page, page)
		}
	})
}
