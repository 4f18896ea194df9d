package client_test

import (
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/client/clienttest"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

func rerankFrom(t *testing.T, h http.Handler, texts []string) ([]float64, error) {
	return clienttest.Connect(t, clienttest.Listen(t, h)+"/v1", client.Options{Attempts: 1}).Rerank(t.Context(), "sim", "q", texts)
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

func TestARerankerThatScoresEverythingAlikeIsAFailure(t *testing.T) {
	for _, works := range []bool{true, false} {
		sim := simvllm.New(simvllm.Options{}).WithRerank(func(_, text string) float64 {
			return map[bool]float64{true: 1}[works && strings.Contains(text, "Lima")]
		})
		if _, err := rerankFrom(t, sim, []string{"a", "b"}); (err == nil) != works {
			t.Errorf("works: %v, and got %v", works, err)
		}
	}
}

// tei lists no models, and takes at most 32 texts under a name of its own.
func tei(info string) http.Handler {
	mux := http.NewServeMux()
	if info != "" {
		mux.HandleFunc("/info", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, info) })
	}
	mux.HandleFunc("/rerank", func(w http.ResponseWriter, r *http.Request) {
		var request struct{ Texts []string }
		_ = json.NewDecoder(r.Body).Decode(&request)
		if len(request.Texts) == 0 || len(request.Texts) > 32 {
			w.WriteHeader(http.StatusUnprocessableEntity)
		}
		var ranks []map[string]int
		for i, text := range slices.Backward(request.Texts) {
			ranks = append(ranks, map[string]int{"index": i, "score": len(text)})
		}
		_ = json.NewEncoder(w).Encode(ranks)
	})
	return mux
}

func TestTEI(t *testing.T) {
	var texts []string
	var want []float64
	for i := range 70 {
		texts, want = append(texts, strings.Repeat("x", i)), append(want, float64(i))
	}
	for info, name := range map[string]string{`{"model_id":"BAAI/bge"}`: "BAAI/bge", "": "unnamed"} {
		s := clienttest.Connect(t, clienttest.Listen(t, tei(info)), clienttest.Quick)
		embedder, _ := s.EmbeddingModel(t.Context(), "")
		reranker, _ := s.RerankingModel(t.Context(), "")
		scores, err := s.Rerank(t.Context(), reranker, "q", texts)
		if embedder != name || reranker != name || !slices.Equal(scores, want) {
			t.Errorf("%q and %q gave %v, %v", embedder, reranker, scores, err)
		}
	}
}
