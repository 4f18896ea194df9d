package retrieval_test

import (
	"context"
	"math"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/inference/retrieval"
)

func TestAnyTextScoresAsAnIndexedOneWould(t *testing.T) {
	var x retrieval.BM25
	if got := x.Score("owl", "owl"); got != 0 {
		t.Errorf("an empty index scores %v", got)
	}
	texts := []string{"owls hunt owls", "bakers hunt for flour at night", "nothing"}
	for id, text := range texts {
		x.Add(id, text)
	}
	hits := x.Search("owl hunting owl", 9)
	for _, h := range hits {
		if got := x.Score("owl hunting owl", texts[h.ID]); math.Abs(got-h.Score) > 1e-12 {
			t.Errorf("%q scores %v, and %v in a search", texts[h.ID], got, h.Score)
		}
	}
	// ln(1 + 2.5/1.5) × 2.2 / (1 + 1.2 × (0.25 + 0.75 × 2 / (10/3)))
	if got := x.Score("owl", "an owl"); len(hits) != 2 || math.Abs(got-1.172731) > 1e-6 {
		t.Errorf("a text outside the index scores %v", got)
	}
}

func TestCosineIgnoresLength(t *testing.T) {
	if a, b := retrieval.Cosine([]float32{2, 0}, []float32{3, 4}), retrieval.Cosine([]float32{0, 0}, []float32{3, 4}); a != 0.6 || b != 0 {
		t.Errorf("got %v and %v", a, b)
	}
}

type given [][]float32

func (g given) Embed(context.Context, []string) ([][]float32, error) { return g, nil }

func TestAnEmbeddersReplyIsChecked(t *testing.T) {
	for want, reply := range map[string]given{
		"1 vectors for 2 texts": {{1}},
		"0 values where 1":      {{}, {}},
		"1 values where 2":      {{1, 0}, {1}},
		"length is +Inf":        {{1}, {math.MaxFloat32}},
	} {
		if _, err := retrieval.Embed(t.Context(), reply, "a", "b"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %s", err, want)
		}
	}
}
