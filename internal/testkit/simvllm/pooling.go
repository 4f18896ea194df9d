package simvllm

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

// texts is one string, or an array of them.
type texts []string

func (t *texts) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	return json.Unmarshal(data, (*[]string)(t))
}

type embeddingsRequest struct {
	Model    string
	Input    texts
	Format   string `json:"encoding_format"`
	Truncate *int   `json:"truncate_prompt_tokens"`
}

func (s *Server) embeddings(x *exchange, r embeddingsRequest) reply {
	served := cmp.Or(s.o.EmbedModel, s.o.Model)
	c := Call{Path: x.URL.Path, Model: cmp.Or(r.Model, served), Prompt: strings.Join(r.Input, "\n")}
	switch {
	case c.Model != served && c.Model == s.o.Model:
		return refuse(http.StatusNotImplemented, nil, "this model gives no embeddings")
	case c.Model != served:
		return unknownModel(c.Model)
	case len(r.Input) == 0 || slices.Contains(r.Input, ""):
		return refuse(http.StatusBadRequest, "input", "an input is empty")
	}
	tokens := 0
	for i, text := range r.Input {
		if len(text) <= s.o.MaxLen { // cannot be too long, and an estimate will do for usage
			tokens += len(text)/4 + 1
			continue
		}
		ids := s.o.Tokenizer.Encode(nil, text, nil)
		if len(ids) > s.o.MaxLen && r.Truncate == nil {
			return refuse(http.StatusBadRequest, "input_tokens", "an input has %d tokens, and the context %d", len(ids), s.o.MaxLen)
		}
		ids = ids[:min(len(ids), s.o.MaxLen)]
		r.Input[i], tokens = s.o.Tokenizer.Decode(ids), tokens+len(ids)
	}
	if answer, ended := s.inject(x, c); ended || !s.delay(x, c) {
		return answer
	}
	s.mu.Lock()
	s.stats.EmbeddedTexts += len(r.Input)
	s.mu.Unlock()

	b := fmt.Appendf(room(len(r.Input)*6*1024), `{"id":"embd-sim","object":"list","created":%d,"model":`, time.Now().Unix())
	b = appendArray(append(appendJSON(b, c.Model), `,"data":`...), len(r.Input), func(b []byte, i int) []byte {
		b = fmt.Appendf(b, `{"index":%d,"object":"embedding","embedding":`, i)
		vector := s.o.Embed(r.Input[i])
		if r.Format != "base64" {
			return append(appendJSON(b, vector), '}')
		}
		raw, _ := binary.Append(room(4*len(vector)), binary.LittleEndian, vector) // cannot fail for floats
		defer reuse(raw)
		return append(base64.StdEncoding.AppendEncode(append(b, '"'), raw), `"}`...)
	})
	b = fmt.Appendf(b, `,"usage":{"prompt_tokens":%d,"total_tokens":%[1]d,"completion_tokens":0}}`, tokens)
	return reply{status: http.StatusOK, body: b}
}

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
