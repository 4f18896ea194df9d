package env

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/platform/clip"
	"github.com/memroll/memroll/ops"
	"github.com/memroll/memroll/task"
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

var webOps = trajectory.WebOps()

// webFields are for the template "act", which also has .Question.
type webFields struct {
	CallsLeft int
	Last      finding
}

// finding is what the last web call gave.
type finding struct {
	Searched, Opened bool
	// Asked is the query or the URL.
	Asked         string
	Text, Problem string
	Part, Parts   int
}

// browser is the [Environment] of a web task: the policy finds its own text to
// read, and then answers one question. It pays nothing, since it has no golds.
type browser struct {
	env      *Env
	question string

	calls int
	due   Move // asked for and not yet made, unless its Op is empty
	last  finding
	// The page that is open, so that its further parts need no tool.
	url   string
	parts []string
}

func (e *Env) newBrowser(v task.View) (prompted, error) {
	switch {
	case e.tools == nil:
		return nil, errors.New("a web task needs an environment with tools")
	case len(v.Passages) > 0 || len(v.Questions) != 1:
		return nil, errors.New("a web task has one question and no documents")
	}
	return &browser{env: e, question: v.Questions[0]}, nil
}

func (b *browser) start(*ops.Memory) prompted    { return b.only(b.question) }
func (b *browser) only(question string) prompted { return &browser{env: b.env, question: question} }

func (b *browser) limits() limits {
	const headings = 96 // generously, in the default template
	c := &b.env.config
	return limits{moves: c.WebCalls + 1, webCalls: c.WebCalls, unknownTokens: c.ChunkTokens + 2*c.ChunkOverlap + c.QueryTokens + headings}
}

// Step leaves the call to Observe, which can be tried again if the tool fails.
func (b *browser) Step(_ context.Context, move Move) (float64, bool, error) {
	if !slices.Contains(webOps, move.Op) {
		return 0, true, nil
	}
	b.due = move
	b.calls++
	return 0, false, nil
}

func (b *browser) Observe(ctx context.Context) (string, error) {
	var err error
	switch b.due.Op {
	case trajectory.Search:
		err = b.search(ctx, b.env)
	case trajectory.OpenURL:
		err = b.open(ctx, b.env)
	}
	if err != nil {
		return "", err
	}
	b.due = Move{}
	return b.last.Text, nil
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
		page, err = e.tools.Open(ctx, url)
		if err != nil {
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

func (b *browser) rules() rules {
	s := rules{position: position{phase: trajectory.PhaseAct}, extraTries: b.env.config.ExtraAnswerTries, isMove: appliedMove}
	if b.calls >= b.env.config.WebCalls {
		s.barred = webOps
	}
	return s
}

func (b *browser) fill(v *stepView, observation string) {
	last := b.last
	if !b.env.can(trajectory.Scratchpad) {
		last.Asked = "" // or it would be one
	}
	last.Asked, last.Text, last.Problem = v.slots.own(last.Asked), observation, v.slots.own(last.Problem)
	v.Question, v.Last, v.CallsLeft = v.slots.shared(b.question), last, b.env.config.WebCalls-b.calls
}
