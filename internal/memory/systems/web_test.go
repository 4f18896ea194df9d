package systems_test

import (
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

func TestASystemGetsPagesInPartsAndIsCharged(t *testing.T) {
	b := newBench(t, simvllm.Options{}, "web.backend=local", "web.corpus="+scripted.NewWeb(t, 1).Corpus)
	web := b.build("crud", "env.chunk_tokens=4").Web()
	ctx, meter := ask.Meter(t.Context())
	links, err := web.Search(ctx, "Bo0")
	if err != nil || len(links) != 2 {
		t.Fatal(links, err)
	}
	if parts, problem, err := web.Open(ctx, links[0].URL); len(parts) < 2 || strings.Join(parts, "") != "Bo0\n\nBo0 lives in Lima0." || problem != "" || err != nil {
		t.Errorf("%q, %q, %v", parts, problem, err)
	}
	if parts, problem, err := web.Open(ctx, links[0].URL+"x"); len(parts) > 0 || problem == "" || err != nil || meter.Usage().WebCalls != 3 {
		t.Errorf("%q, %q, %v after %+v", parts, problem, err, meter.Usage())
	}
}
