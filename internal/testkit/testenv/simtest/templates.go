package simtest

import (
	"os"
	"path/filepath"
	"testing"
)

// BriefTemplates returns a folder for env.templates whose prompts have only what
// the scripted policies read. A step costs by its tokens, and in the tests'
// tokenizer nearly all of those are the built-in instructions.
func BriefTemplates(t testing.TB) string {
	t.Helper()
	const memory = "\n{{.Scratchpad}}{{range .Entries}}\nMemory {{.Number}}: {{.Text}}{{end}}"
	dir := t.TempDir()
	for name, source := range map[string]string{
		"read.tmpl":   "# Actions{{range .Questions}}\n{{.Number}}. {{.Text}}{{end}}\n{{.Chunk}}" + memory,
		"answer.tmpl": "# Actions\n# Question\n{{.Question}}" + memory,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(source), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}
