//go:build slow && unix

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/memroll/memroll/internal/testkit/testenv"
)

// editedSources returns the Go files as a page leaves them, by their path from
// the repository's root. A go block is a new file, which its first line names.
// In a diff block, each line "--- PATH" opens one change to that file.
func (b *sandbox) editedSources(page string, blocks []passage) map[string]string {
	files := map[string]string{}
	for _, block := range blocks {
		switch block.language {
		case "go":
			path, text, _ := strings.Cut(strings.TrimPrefix(block.text, "// "), "\n")
			files[path] = text
		case "diff":
			for _, change := range strings.Split("\n"+block.text, "\n--- ")[1:] {
				path, lines, _ := strings.Cut(change, "\n")
				if files[path] == "" {
					files[path] = contents(filepath.Join("..", path))
				}
				before, after := sidesOf(lines)
				if n := strings.Count(files[path], before); n != 1 {
					b.t.Fatalf("%s:%d: %s has these lines %d times:\n%s", page, block.line, path, n, before)
				}
				files[path] = strings.Replace(files[path], before, after, 1)
			}
		}
	}
	return files
}

func sidesOf(diff string) (before, after string) {
	for line := range strings.SplitSeq(strings.TrimSuffix(diff, "\n"), "\n") {
		if line[0] != '+' {
			before += line[1:] + "\n"
		}
		if line[0] != '-' {
			after += line[1:] + "\n"
		}
	}
	return before, after
}

// rebuild replaces the sandbox's programs by ones that are built with the files.
// An overlay leaves the repository as it is.
func (b *sandbox) rebuild(files map[string]string) {
	root, replace := testenv.Root(b.t), map[string]string{}
	for path, text := range files {
		edited := b.path(fmt.Sprint("overlay/", len(replace), ".go"))
		b.must(os.WriteFile(edited, []byte(text), 0o666))
		replace[filepath.Join(root, path)] = edited
	}
	overlay, _ := json.Marshal(map[string]any{"Replace": replace})
	b.must(os.WriteFile(b.path("overlay.json"), overlay, 0o666))
	b.must(os.RemoveAll(b.path("bin")))
	cmd := exec.CommandContext(b.t.Context(), "go", "build", "-overlay", b.path("overlay.json"), "-o", b.path("bin")+"/", "./cmd/...")
	cmd.Dir = root
	if out, err := cmd.CombinedOutput(); err != nil {
		b.t.Fatalf("the page's code does not build: %v\n%s", err, out)
	}
}
