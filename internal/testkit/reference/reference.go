// Package reference generates the manual's pages of settings and of flags, and
// fails a test while they are stale. It knows no setting or flag by name.
package reference

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/platform/settings"
	"github.com/memroll/memroll/internal/testkit/testenv"
)

var update = flag.Bool("update", false, "rewrite the generated pages in docs/reference")

// Check compares text with the part of a page that begins with text's first
// line and ends before the next heading of level 2. With -update it rewrites that part.
func Check(t *testing.T, page, text string) {
	t.Helper()
	path := filepath.Join(testenv.Root(t), "docs", "reference", page)
	old, err := os.ReadFile(path)
	testenv.Must(t, err)
	heading, _, _ := strings.Cut(text, "\n")
	before, rest, found := strings.Cut(string(old), heading+"\n")
	if !found {
		t.Fatalf("%s has lost the heading %q", path, heading)
	}
	if _, after, more := strings.Cut(rest, "\n## "); more {
		text += "\n## " + after
	}
	switch {
	case before+text == string(old):
	case !*update:
		t.Errorf("docs/reference/%s is stale under %q; run `go generate ./cmd/...`", page, heading)
	default:
		testenv.Must(t, os.WriteFile(path, []byte(before+text), 0o666))
	}
}

// Settings lists every setting, by section.
func Settings() string {
	sections, texts := []string{""}, map[string]string{"": "## Keys\n\n"}
	for _, s := range new(config.Config).Settings() {
		dot := strings.LastIndexByte(s.Key, '.')
		section, name := s.Key[:max(dot, 0)], s.Key[dot+1:]
		if texts[section] == "" {
			sections = append(sections, section)
			texts[section] = "\n### " + strings.TrimSpace(section+"\n\n"+s.SectionHelp[len(s.SectionHelp)-1]) + "\n\n"
		}
		texts[section] += fmt.Sprintf("- `%s=%s`%s %s\n", name, cmp.Or(s.DefaultText(), `""`), marks(s), s.Meaning())
	}
	text := ""
	for _, section := range sections {
		text += texts[section]
	}
	return text
}

func marks(s settings.Setting) string {
	text := ""
	for _, scope := range s.Scopes() {
		text += strings.ToUpper(string(scope[:1]))
	}
	if text == "" {
		return ""
	}
	return "<sup>" + text + "</sup>"
}
