package client_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

func rerankFrom(t *testing.T, h http.Handler, texts []string) ([]float64, error) {
	return connect(t, listen(t, h)+"/v1", client.Options{Attempts: 1}).Rerank(t.Context(), "sim", "q", texts)
}

func TestRerankGivesScoresInTheOrderOfItsTextsHoweverManyOrLong(t *testing.T) {
	texts := make([]string, 1100)
	for i := range texts {
		texts[i] = strings.Repeat("x", i%97)
	}
	sim := simvllm.New(simvllm.Options{MaxLen: 50}).WithRerank(func(_, text string) float64 { return float64(len(text)) })
	scores, err := rerankFrom(t, sim, texts)
	if err != nil || len(scores) != len(texts) {
		t.Fatalf("%d scores (%v)", len(scores), err)
	}
	for i, score := range scores {
		if score != float64(i%97) {
			t.Fatalf("text %d has the score %v", i, score)
		}
	}
}

func TestRerankRefusesAReplyWithoutOneScoreForEachText(t *testing.T) {
	for _, second := range []string{"", `, {"index": 0, "relevance_score": 1}`, `, {"index": 2, "relevance_score": 1}`, `, {"index": 1, "relevance_score": null}`} {
		if scores, err := rerankFrom(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, `{"results": [{"index": 0, "relevance_score": 1}`+second+`]}`)
		}), []string{"a", "b"}); err == nil {
			t.Errorf("with %q, the scores are %v", second, scores)
		}
	}
}
