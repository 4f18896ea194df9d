package env

import (
	"context"
	"fmt"
	"strings"

	"github.com/memroll/memroll/internal/platform/clip"
	"github.com/memroll/memroll/ops"
	"github.com/memroll/memroll/trajectory"
)

// Tools are a web task's way to the web. They must be safe for concurrent use.
//
// Whatever the web says is a result: no hits, or a [Page] with a problem. An
// error says that the tool itself failed, and the policy is never shown it.
type Tools interface {
	Search(ctx context.Context, query string) ([]Link, error)
	Open(ctx context.Context, url string) (Page, error)
}

// Link is one result of a search.
type Link struct {
	Title   string `json:"title"`
	URL     string `json:"url"`
	Snippet string `json:"snippet"`
}

// Page is what a URL gave.
type Page struct {
	Text string `json:"text,omitempty"`
	// Problem says why there is no text. It must not repeat the URL, in which
	// a policy with no memory could keep its notes.
	Problem string `json:"problem,omitempty"`
}

// browser is where an episode stands on the web.
type browser struct {
	calls int
	due   trajectory.Action // asked for and not yet made, unless its Op is empty
	last  finding
	// The page that is open, so that its further parts need no tool.
	url   string
	parts []string
}

// take notes the call among a step's actions, and reports whether there is one.
func (b *browser) take(actions []trajectory.Action) bool {
	for _, a := range actions {
		if a.Outcome == trajectory.Applied && (a.Op == trajectory.Search || a.Op == trajectory.OpenURL) {
			b.due = a
			b.calls++
			return true
		}
	}
	return false
}

// call makes the call that is due, if any. After an error it is still due.
func (b *browser) call(ctx context.Context, e *Env) (err error) {
	switch b.due.Op {
	case trajectory.Search:
		err = b.search(ctx, e)
	case trajectory.OpenURL:
		err = b.open(ctx, e)
	}
	if err == nil {
		b.due = trajectory.Action{}
	}
	return err
}

func (b *browser) search(ctx context.Context, e *Env) error {
	query, _ := clip.Start(e.tokenizer, b.due.Text, e.config.QueryTokens)
	links, err := e.tools.Search(ctx, query)
	if err != nil {
		return err
	}
	entries := make([]string, len(links))
	for i, l := range links {
		entries[i] = strings.TrimSpace(l.Title + "\n" + l.URL + "\n" + l.Snippet)
	}
	text, _ := clip.Start(e.tokenizer, strings.Join(entries, "\n\n"), e.config.ChunkTokens)
	b.last, b.url, b.parts = finding{Searched: true, Asked: query, Text: text}, "", nil
	return nil
}

func (b *browser) open(ctx context.Context, e *Env) error {
	url, part, _ := ops.Target(b.due.Text)
	var page Page
	if url != "" && (url != b.url || len(b.parts) == 0) {
		var err error
		if page, err = e.tools.Open(ctx, url); err != nil {
			return err
		}
		b.url, b.parts = url, clip.Parts(e.tokenizer, page.Text, e.config.ChunkTokens, e.config.ChunkOverlap)
	}
	f := finding{Opened: true, Parts: len(b.parts)}
	f.Asked, _ = clip.Start(e.tokenizer, b.url, e.config.QueryTokens)
	switch {
	case page.Problem != "":
		f.Problem = page.Problem
	case f.Parts == 0 && url == "":
		f.Problem = "No page is open."
	case f.Parts == 0:
		f.Problem = "The page has no text."
	case part > f.Parts:
		f.Problem = fmt.Sprintf("The page ends with part %d.", f.Parts)
	default:
		// A prompt is kept until its group is over, and must not keep the whole page.
		f.Text, f.Part = strings.Clone(b.parts[part-1]), part
	}
	b.last = f
	return nil
}
