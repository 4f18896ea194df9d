package e2e

import (
	"os"
	"slices"
	"strings"
	"testing"
)

func TestTheGuidesListTheExamplesAsTheyAre(t *testing.T) {
	for page, example := range map[string]string{
		"docs/guides/reward.md":      "../examples/small_memory.py",
		"docs/guides/environment.md": "../examples/cups/cups.py",
	} {
		source, err := os.ReadFile(example)
		if err != nil {
			t.Fatal(err)
		}
		_, code, _ := strings.Cut(string(source), "\n\n") // after its docstring
		_, blocks := readPage(t, page)
		if !slices.ContainsFunc(blocks, func(b passage) bool { return b.text == code }) {
			t.Errorf("%s has no listing that equals %s", page, example)
		}
	}
}
