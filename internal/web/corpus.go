package web

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/memroll/memroll/datasets"
	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/inference/retrieval"
	"github.com/memroll/memroll/task"
)

const (
	// corpusSite is under a name that is reserved never to exist.
	corpusSite = "https://corpus.invalid/"
	// snippetBytes is about what Google shows, so that pages are worth opening.
	snippetBytes = 200
	// embeddedAtOnce keeps a server's batches full without queueing a whole corpus.
	embeddedAtOnce = 4096
)

// corpus is a web of its own, which does not change. Passages are what is
// searched, and those of one title make a page.
type corpus struct {
	o           Options
	passages    []task.Passage
	pages       map[string][]int // passages, by their page's name
	index       *retrieval.Index
	fingerprint string
}

func openCorpus(ctx context.Context, o Options) (*corpus, error) {
	passages, err := datasets.ReadCorpus(o.Corpus)
	if err != nil {
		return nil, err
	}
	c := &corpus{o: o, passages: passages, pages: map[string][]int{}, index: retrieval.NewIndex(o.Retrieval)}
	hash, texts := sha256.New(), make([]string, len(c.passages))
	for i, p := range c.passages {
		c.pages[c.pageName(i)] = append(c.pages[c.pageName(i)], i)
		texts[i] = strings.TrimSpace(p.Title + "\n" + p.Text)
		fmt.Fprintf(hash, "%d %d %s%s", len(p.Title), len(p.Text), p.Title, p.Text)
	}
	c.fingerprint = fmt.Sprintf("%.8x", hash.Sum(nil))
	if len(texts) > embeddedAtOnce {
		o.Log.Info(fmt.Sprintf("indexing the %d passages of %s", len(texts), o.Corpus))
	}
	for block := range slices.Chunk(texts, embeddedAtOnce) {
		_, err := c.index.Add(ctx, block)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (c *corpus) pageName(passage int) string {
	return strings.ReplaceAll(cmp.Or(clip(oneLine(c.passages[passage].Title), 512), fmt.Sprint("untitled ", passage+1)), " ", "_")
}

// inPath escapes only what would end or break a path, as a policy must copy it.
var inPath = strings.NewReplacer("%", "%25", "?", "%3F", "#", "%23", "<", "%3C", ">", "%3E")

func (c *corpus) get(ctx context.Context, q request) (r result, err error) {
	if q.URL != "" {
		return result{Page: c.page(q.URL)}, nil
	}
	// Several of the best passages may be on one page.
	hits, err := c.index.Search(ctx, q.Query, 4*c.o.Results)
	// A title that many passages mention would else rank its own page too low to show.
	if named := c.pages[strings.ReplaceAll(q.Query, " ", "_")]; len(named) > 0 {
		hits = slices.Insert(hits, 0, retrieval.Hit{ID: named[0]})
	}
	for _, h := range hits {
		p := c.passages[h.ID]
		link := env.Link{Title: clip(oneLine(p.Title), 512), URL: corpusSite + inPath.Replace(c.pageName(h.ID)), Snippet: oneLine(p.Text)}
		if len(link.Snippet) > snippetBytes {
			link.Snippet = clip(link.Snippet, snippetBytes) + "…"
		}
		if !slices.ContainsFunc(r.Links, func(l env.Link) bool { return l.URL == link.URL }) {
			r.Links = append(r.Links, link)
		}
	}
	return r, err
}

func (c *corpus) page(address string) env.Page {
	path, ours := strings.CutPrefix(address, corpusSite)
	name, _ := url.PathUnescape(path)
	passages := c.pages[strings.ReplaceAll(name, " ", "_")]
	if !ours || len(passages) == 0 {
		return env.Page{Problem: "There is no such page."}
	}
	texts := make([]string, len(passages))
	for i, at := range passages {
		texts[i] = c.passages[at].Text
	}
	return pageOf(c.passages[passages[0]].Title, strings.Join(texts, "\n\n"), c.o.PageKB)
}
