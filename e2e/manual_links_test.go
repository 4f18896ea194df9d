package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// manualPages returns the manual's files, from the repository's root.
func manualPages(t *testing.T) []string {
	pages := []string{"README.md", "deploy/README.md", "trainer/README.md"}
	for _, pattern := range []string{"docs/*.md", "docs/*/*.md"} {
		found, _ := fs.Glob(os.DirFS(".."), pattern)
		if len(found) == 0 {
			t.Fatalf("no page matches %s", pattern)
		}
		pages = append(pages, found...)
	}
	return pages
}

// A passage is some lines of a page.
type passage struct {
	line     int // the first
	language string
	text     string
}

// readPage returns a page's lines of prose, and its fenced blocks.
func readPage(t *testing.T, page string) (prose, blocks []passage) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", page))
	if err != nil {
		t.Fatal(err)
	}
	fenced, indent := false, ""
	for i, line := range strings.Split(string(text), "\n") {
		before, language, found := strings.Cut(line, "```")
		switch {
		case found && strings.TrimSpace(before) == "":
			if fenced, indent = !fenced, before; fenced {
				blocks = append(blocks, passage{line: i + 2, language: language})
			}
		case fenced:
			blocks[len(blocks)-1].text += strings.TrimPrefix(line, indent) + "\n"
		default:
			prose = append(prose, passage{line: i + 1, text: line})
		}
	}
	if fenced {
		t.Fatalf("%s: a fence is never closed", page)
	}
	return prose, blocks
}

var (
	codeSpan    = regexp.MustCompile("`[^`]*`")
	linkTarget  = regexp.MustCompile(`\]\(([^)\s]*)[^)]*\)`)
	headingText = regexp.MustCompile(`^#+ +(.*)`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN_ -]`)
)

// anchors returns those that GitHub gives a page's headings.
func anchors(t *testing.T, page string) map[string]bool {
	prose, _ := readPage(t, page)
	all := map[string]bool{}
	for _, p := range prose {
		if m := headingText.FindStringSubmatch(p.text); m != nil {
			words := notInAnchor.ReplaceAllString(strings.ToLower(linkTarget.ReplaceAllString(m[1], "")), "")
			first := strings.ReplaceAll(words, " ", "-")
			anchor := first
			for n := 1; all[anchor]; n++ {
				anchor = fmt.Sprint(first, "-", n)
			}
			all[anchor] = true
		}
	}
	return all
}

func TestEveryLinkInTheManualResolves(t *testing.T) {
	links := 0
	for _, page := range append(manualPages(t), "CHANGELOG.md") {
		prose, _ := readPage(t, page)
		for _, p := range prose {
			for _, m := range linkTarget.FindAllStringSubmatch(codeSpan.ReplaceAllString(p.text, ""), -1) {
				if strings.Contains(m[1], "://") {
					continue
				}
				links++
				target := page
				file, anchor, _ := strings.Cut(m[1], "#")
				if file != "" {
					target = filepath.Join(filepath.Dir(page), file)
				}
				if _, err := os.Stat(filepath.Join("..", target)); err != nil {
					t.Errorf("%s:%d: there is no %s", page, p.line, target)
				} else if anchor != "" && !anchors(t, target)[anchor] {
					t.Errorf("%s:%d: %s has no heading #%s", page, p.line, target, anchor)
				}
			}
		}
	}
	if links == 0 {
		t.Error("found no links")
	}
}

func TestTheReadmeLeadsToEveryPage(t *testing.T) {
	readme, err := os.ReadFile("../README.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, page := range manualPages(t) {
		if strings.HasPrefix(page, "docs/") && !strings.Contains(string(readme), "]("+page+")") {
			t.Errorf("README.md has no link to %s", page)
		}
	}
}
