package simvllm

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
)

// WithRerank adds vLLM's rerank route to s, which must not be serving yet,
// and returns s. score stands for the model.
func (s *Server) WithRerank(score func(query, text string) float64) *Server {
	s.routes["POST /rerank"] = withBody(func(x *exchange, r struct {
		Model, Query string
		Documents    texts
		Return       *bool `json:"return_documents"`
		Truncate     *int  `json:"truncate_prompt_tokens"`
	}) reply {
		c := Call{Path: x.URL.Path, Model: cmp.Or(r.Model, s.o.Model), Prompt: r.Query + "\n" + strings.Join(r.Documents, "\n")}
		switch {
		case c.Model != s.o.Model:
			return unknownModel(c.Model)
		case len(r.Documents) == 0 || len(r.Documents) > 1024:
			return refuse(http.StatusBadRequest, "documents", "there must be 1 to 1024 documents")
		}
		if answer, ended := s.inject(x, c); ended || !s.delay(x, c) {
			return answer
		}
		results, tokens := make([]fields, len(r.Documents)), 0
		for i, text := range r.Documents {
			n := len(s.o.Tokenizer.Encode(nil, r.Query+text, nil))
			tokens += n
			if n > s.o.MaxLen && r.Truncate == nil {
				return refuse(http.StatusBadRequest, "input_tokens", "a pair has %d tokens, and the context %d", n, s.o.MaxLen)
			}
			results[i] = fields{"index": i, "relevance_score": score(r.Query, text)}
			if or(r.Return, true) {
				results[i]["document"] = fields{"text": text, "multi_modal": nil}
			}
		}
		slices.SortStableFunc(results, func(a, b fields) int {
			return cmp.Compare(b["relevance_score"].(float64), a["relevance_score"].(float64))
		})
		return ok(fields{"id": "rerank-sim", "model": c.Model, "usage": fields{"prompt_tokens": tokens, "total_tokens": tokens}, "results": results})
	})
	return s
}
