package fluxmem

import (
	"context"
	"strings"
	"testing"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/factory"
)

// site is a web of one page, and one with no text.
type site struct{}

func (site) Search(context.Context, string) ([]env.Link, error) {
	return []env.Link{{URL: "bo"}, {URL: "blank"}}, nil
}

func (site) Open(_ context.Context, url string) (env.Page, error) {
	return map[string]env.Page{"bo": {Text: "Bo0\n\nBo0 lives in Lima0."}, "gone": {Problem: "It is gone."}}[url], nil
}

func TestTheBrowserGetsPagesInPartsAndIsCharged(t *testing.T) {
	b := &browser{Parts: &factory.Parts{
		Env: env.Config{ChunkTokens: 4, QueryTokens: 8}, Tools: site{}, Policy: &ask.Client{Tokenizer: tokenizertest.New(t)},
	}}
	ctx, used := ask.Meter(t.Context())
	if r, err := b.search(ctx, "Bo0"); err != nil || r.Failed {
		t.Fatal(r, err)
	}
	if parts, problem, err := b.fetch(ctx, "bo"); len(parts) < 2 || strings.Join(parts, "") != "Bo0\n\nBo0 lives in Lima0." || problem != "" || err != nil {
		t.Errorf("%q, %q, %v", parts, problem, err)
	}
	for _, url := range []string{"gone", "blank"} {
		if parts, problem, err := b.fetch(ctx, url); len(parts) > 0 || problem == "" || err != nil {
			t.Errorf("%s: %q, %q, %v", url, parts, problem, err)
		}
	}
	if used.WebCalls != 4 {
		t.Errorf("four calls were charged as %+v", used)
	}
}
