package client_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

func decoded(body string) (fields map[string]any) {
	_ = json.Unmarshal([]byte(body), &fields)
	return fields
}

// refusing answers 400, in words that name nothing, to a request for which refuses is true.
func refusing(refuses func(fields map[string]any) bool, reply string) func(string) (int, string) {
	return func(body string) (int, string) {
		if refuses(decoded(body)) {
			return 400, `{"error":"no"}`
		}
		return 200, reply
	}
}

func anyOf(names ...string) func(map[string]any) bool {
	return func(fields map[string]any) bool {
		return slices.ContainsFunc(names, func(name string) bool { return fields[name] != nil })
	}
}

func TestOnlyTheFieldsThatAServerRefusesAreLeftOutAndItIsProbedOnce(t *testing.T) {
	for name, tc := range map[string]struct {
		refuses       func(map[string]any) bool
		kept, leftOut string
	}{
		"a template's switch": {anyOf("chat_template_kwargs", "max_completion_tokens"), "max_tokens seed temperature", "chat_template_kwargs"},
		"a seed":              {anyOf("seed"), "chat_template_kwargs max_tokens temperature", "seed"},
		"a long seed":         {func(f map[string]any) bool { n, _ := f["seed"].(float64); return n > 1<<31 }, "chat_template_kwargs max_tokens temperature", "seed"},
		"a reasoning model":   {anyOf("max_tokens", "temperature", "chat_template_kwargs"), "max_completion_tokens seed", "chat_template_kwargs, temperature"},
	} {
		s, sc := scripted(t, openAIModels, refusing(tc.refuses, yes))
		r := request()
		_, _ = s.Chat(t.Context(), r) // a plainer request proves nothing of the next
		before := len(sc.sent())
		r.Seed, r.TemplateArgs = 1<<62, map[string]any{"enable_thinking": false}
		var all sync.WaitGroup
		for range 20 {
			all.Go(func() {
				if reply, err := s.Chat(t.Context(), r); err != nil || reply.Text != "yes" {
					t.Errorf("%s: got %+v, %v", name, reply, err)
				}
			})
		}
		all.Wait()
		sent := sc.sent()[before:]
		last := decoded(sent[len(sent)-1])
		kept := slices.DeleteFunc(strings.Fields("chat_template_kwargs max_completion_tokens max_tokens seed temperature"), func(f string) bool { return last[f] == nil })
		probes := strings.Count(strings.Join(sent, ""), "Say OK")
		if strings.Join(kept, " ") != tc.kept || s.LeftOut() != tc.leftOut || probes > 6 {
			t.Errorf("%s: kept %v and left out %q, after %d probes", name, kept, s.LeftOut(), probes)
		}
	}
}

func TestASamplingSettingIsNeverLeftOutUnlessAnyWillDo(t *testing.T) {
	s, _ := scripted(t, openAIModels, refusing(func(f map[string]any) bool { return f["top_k"] != nil || f["temperature"] == 0.0 }, yes))
	r := request()
	r.Sampling.Temperature = 0
	expectError(t, only(s.Chat(t.Context(), r)), fault.Fatal, "refuses this temperature, so set it to 1")
	r.AnyTemperature = true
	if _, err := s.Chat(t.Context(), r); err != nil {
		t.Error(err)
	}
	r.Sampling.TopK = 20
	expectError(t, only(s.Chat(t.Context(), r)), fault.Fatal, "refuses this top_k, so set it to 0")
}

func TestARefusedPromptCostsNoField(t *testing.T) {
	s, _ := scripted(t, openAIModels, refusing(func(f map[string]any) bool { return strings.Contains(fmt.Sprint(f["messages"]), "hi") }, yes))
	if expectError(t, only(s.Chat(t.Context(), request())), fault.Isolated, "400"); s.LeftOut() != "" {
		t.Errorf("left out %s", s.LeftOut())
	}
}

func TestATrainingRequestGoesWithoutLabelsAndNothingElse(t *testing.T) {
	for _, field := range []string{"return_weight_versions", "seed", "cache_salt", "top_k", "logprobs", "return_token_ids"} {
		sim := simvllm.New(simvllm.Options{})
		s := connect(t, listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if anyOf(field)(decoded(string(body))) {
				w.WriteHeader(http.StatusBadRequest)
				return
			}
			r.Body = io.NopCloser(strings.NewReader(string(body)))
			sim.ServeHTTP(w, r)
		})), quick)
		r := request()
		r.CacheSalt = "v1"
		if _, err := s.Complete(t.Context(), r); (err == nil) != (field == "return_weight_versions") {
			t.Errorf("with %s refused: %v", field, err)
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
		s := connect(t, listen(t, tei(info)), quick)
		embedder, _ := s.EmbeddingModel(t.Context(), "")
		reranker, _ := s.RerankingModel(t.Context(), "")
		scores, err := s.Rerank(t.Context(), reranker, "q", texts)
		if embedder != name || reranker != name || !slices.Equal(scores, want) {
			t.Errorf("%q and %q gave %v, %v", embedder, reranker, scores, err)
		}
	}
}

func TestAnEmbedderMayRefuseTruncationAndBase64(t *testing.T) {
	s, _ := scripted(t, "", refusing(anyOf("truncate_prompt_tokens", "encoding_format"), `{"data":[{"embedding":[1]}]}`))
	if _, err := s.Embed(t.Context(), "e", []string{"a"}, true); err != nil {
		t.Error(err)
	}
}
