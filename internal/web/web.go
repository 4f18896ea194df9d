// Package web has the tools of web tasks: search and pages, from a local corpus,
// from Serper and Jina Reader, or from a cache of those two.
//
// Its invariant: one query or URL has at most one call under way, which all who
// ask for it share, and only what a working service said is stored. The only
// hosts that it connects to are the two in its settings.
package web

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode"

	"golang.org/x/sync/singleflight"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/inference/retrieval"
	"github.com/memroll/memroll/internal/platform/fault"
)

// Options are the settings and parts of [Tools].
type Options struct {
	Settings
	// Retrieval is how a local corpus is searched.
	Retrieval retrieval.Options
	// OutageTimeout is how long a service that is down or busy is waited for.
	OutageTimeout time.Duration
	Log           *slog.Logger
}

// Tools implements [env.Tools]. An error has a kind, as package fault gives
// it: a miss in a replay is Isolated, and a refused key or a spent cap is Fatal.
type Tools struct {
	// Name says what is searched: runs under one name see the same web.
	Name string
	// About describes it for the user.
	About string

	results int
	// get is the back end. It is given plain queries and URLs in their normal form.
	get     func(context.Context, request) (result, error)
	flights singleflight.Group
	life    context.Context
}

// request has a query or a URL, under the names that the paid services take.
type request struct {
	Query   string `json:"q,omitempty"`
	URL     string `json:"url,omitempty"`
	NoCache bool   `json:"noCache,omitempty"`
}

// result is what a search or a page gave.
type result struct {
	Links []env.Link `json:"links,omitempty"`
	Page  env.Page   `json:"page,omitzero"`
	// Passing marks a failure to find or read anything, which may not last.
	Passing bool `json:"passing,omitempty"`
}

// Open readies the back end that o names, which must not be none. ctx bounds
// that, and the tools' calls last no longer than life.
func Open(ctx, life context.Context, o Options) (*Tools, error) {
	t := &Tools{results: o.Results, life: life}
	if o.Backend == BackendLocal {
		c, err := openCorpus(ctx, o)
		if err != nil {
			return nil, fmt.Errorf("web.corpus: %w", err)
		}
		t.get, t.Name = c.get, fmt.Sprintf("a corpus of %d passages, %s", len(c.passages), c.fingerprint)
		t.About = fmt.Sprintf("a local corpus of %d passages on %d pages", len(c.passages), len(c.pages))
		return t, nil
	}
	c := &cache{dir: o.Cache, pageKB: o.PageKB}
	t.get, t.Name, t.About = c.get, "the live web", "a replay of "+o.Cache
	if o.Backend == BackendReplay {
		if info, err := os.Stat(o.Cache); err != nil || !info.IsDir() {
			return nil, fault.Inputf("web.cache: there is no folder %s to replay; a run with web.backend=live fills one", o.Cache)
		}
		return t, nil
	}
	if err := os.MkdirAll(o.Cache, 0o777); err != nil {
		return nil, fault.Inputf("web.cache: %w", err)
	}
	paid := &bill{path: filepath.Join(o.Cache, billFile), most: o.MaxPaidCalls}
	if err := c.connect(ctx, life, o, paid); err != nil {
		return nil, err
	}
	t.About = fmt.Sprintf("the live web, cached in %s, %s", o.Cache, paid)
	return t, nil
}

// Search returns the best results for a query, which may be none.
func (t *Tools) Search(ctx context.Context, query string) ([]env.Link, error) {
	const longest = 2048 // Google reads far less
	query = clip(oneLine(query), longest)
	if query == "" {
		return nil, nil
	}
	r, err := t.share(ctx, request{Query: query})
	return append([]env.Link(nil), r.Links[:min(len(r.Links), t.results)]...), err
}

// Open returns the text at a URL, or why there is none.
func (t *Tools) Open(ctx context.Context, url string) (env.Page, error) {
	url, ok := normalURL(url)
	if !ok {
		return env.Page{Problem: "That is not the http or https address of a public page."}, nil
	}
	r, err := t.share(ctx, request{URL: url})
	return r.Page, err
}

// share lets a call finish when its callers leave, as it may be paid for already.
func (t *Tools) share(ctx context.Context, asked request) (result, error) {
	if ctx.Err() != nil {
		return result{}, context.Cause(ctx)
	}
	select {
	case done := <-t.flights.DoChan(fmt.Sprintf("%q %q", asked.Query, asked.URL), func() (any, error) { return t.get(t.life, asked) }):
		r, _ := done.Val.(result)
		return r, done.Err
	case <-ctx.Done():
		return result{}, context.Cause(ctx)
	}
}

// pageOf returns a page of at most that many kilobytes of text, and a note if it was cut.
func pageOf(title, text string, kb int) env.Page {
	text = strings.TrimSpace(printable(text))
	if text == "" {
		return env.Page{}
	}
	text = strings.TrimSpace(oneLine(title) + "\n\n" + text)
	if len(text) > kb<<10 {
		text = clip(text, kb<<10) + "\n\n(The rest of this page is left out.)"
	}
	return env.Page{Text: text}
}

// printable makes text UTF-8 with no control character but newline and tab.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, text)
}

func oneLine(text string) string { return strings.Join(strings.Fields(printable(text)), " ") }

// clip cuts text to at most that many bytes, between characters.
func clip(text string, size int) string {
	return strings.ToValidUTF8(text[:min(len(text), size)], "")
}
