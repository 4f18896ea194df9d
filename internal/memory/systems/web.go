package systems

import (
	"context"
	"slices"
	"strings"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/platform/clip"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/task"
)

// CheckEnvironment returns an input error unless the named system runs on the
// tasks of an environment. No wrapper runs without documents, as each works on
// those or on earlier questions. answerer says that a second model answers.
func CheckEnvironment(name, environment string, answerer bool) error {
	k, wrappers, err := parse(name)
	if err != nil || environment == task.Documents {
		return err
	}
	runs := func(k kind) bool { return k.web }
	refusal := "cannot search, so it does not run on web tasks"
	if !task.BuiltIn(environment) {
		if answerer {
			return fault.Inputf("tasks of the environment %s have no questions; leave systems.answerer.url out", environment)
		}
		runs = func(k kind) bool { return k.plays }
		refusal = "plays no episodes, so it does not run on tasks of the environment " + environment
	}
	if runs(k) && len(wrappers) == 0 {
		return nil
	}
	able := slices.DeleteFunc(Names(), func(name string) bool { return !runs(kinds[name]) })
	return fault.Inputf("%s %s; use one of %s, with no wrapper", name, refusal, strings.Join(able, ", "))
}

// browser is a system's way to the web. Each call is charged to its context's
// meter, and the system keeps itself to env.web_calls. An error is the tool's
// own failure, which must be returned and never shown to a model.
type browser struct{ *parts }

// web serves an attempt at a web task.
func (p *parts) web() browser { return browser{p} }

// Search returns the results for a query, which may be none.
func (b browser) Search(ctx context.Context, query string) ([]env.Link, error) {
	ask.Charge(ctx, memsys.Usage{WebCalls: 1})
	return b.policy.Web.Search(ctx, query)
}

// Open returns a page in parts of env.chunk_tokens, or else why it has none.
func (b browser) Open(ctx context.Context, url string) (parts []string, problem string, err error) {
	ask.Charge(ctx, memsys.Usage{WebCalls: 1})
	page, err := b.policy.Web.Open(ctx, url)
	parts = clip.Parts(b.policy.Tokenizer, page.Text, b.Env.ChunkTokens, b.Env.ChunkOverlap)
	if err == nil && len(parts) == 0 && page.Problem == "" {
		page.Problem = "The page has no text."
	}
	return parts, page.Problem, err
}
