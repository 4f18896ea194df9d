package probe_test

import (
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/inference/backends"
	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/client/clienttest"
	"github.com/memroll/memroll/internal/inference/judge"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/inference/probe"
	"github.com/memroll/memroll/internal/inference/remote"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/trainer_bridge"
)

func serve(t *testing.T, o simvllm.Options) (clienttest.Server, *simvllm.Server, *httptest.Server) {
	t.Helper()
	sim := simvllm.New(o)
	listener := httptest.NewServer(sim)
	t.Cleanup(listener.Close)
	return clienttest.Connect(t, listener.URL, client.Options{}), sim, listener
}

// expect wants the named check to have that status and text, and no other to warn or fail.
func expect(t *testing.T, checks []probe.Check, name, status, text string) {
	t.Helper()
	found := false
	for _, c := range checks {
		if c.Name == name {
			found = c.Status == status && strings.Contains(c.Detail, text)
		} else if c.Status == probe.Warn || c.Status == probe.Fail {
			t.Errorf("unexpected %+v", c)
		}
	}
	failed := slices.ContainsFunc(checks, func(c probe.Check) bool { return c.Status == probe.Fail })
	if !found || failed != (status == probe.Fail) {
		t.Errorf("want %s to be %s with %q, got %+v", name, status, text, checks)
	}
}

// bytewise encodes one spelling as bytes.
type bytewise struct {
	simvllm.Tokenizer
	spelling string
}

func (b bytewise) Encode(dst []int32, text string, _ [][2]int) []int32 {
	before, after, found := strings.Cut(text, b.spelling)
	if dst = b.Tokenizer.Encode(dst, before, nil); found {
		dst = simvllm.Bytes{}.Encode(dst, b.spelling, nil)
	}
	return b.Tokenizer.Encode(dst, after, nil)
}

func TestPolicy(t *testing.T) {
	type (
		sim = simvllm.Options
		run struct {
			probe.PolicyOptions
			API llm.API
		}
	)
	tokenizer := tokenizertest.New(t)
	for _, tc := range []struct {
		name                string
		change              func(*sim, *run)
		check, status, text string
		mode                string
		input               bool
	}{
		{"all is well", func(*sim, *run) {}, "importance weights", "ok", "valid", "raw", false},
		{"no tokenizer", func(_ *sim, r *run) { r.Tokenizer = nil }, "tokenizer", "skip", "no tokenizer", "raw", false},
		{"optional routes are missing", func(s *sim, _ *run) { s.Missing = []string{"/tokenize", "/server_info", "/health"} },
			"tokenizer", "skip", "no /tokenize", "raw", false},
		{"raw logprobs at temperature 0.6", func(_ *sim, r *run) { r.Sampling.Temperature = 0.6 },
			"importance weights", "warn", "processed_logprobs", "raw", false},
		{"processed logprobs at temperature 0.6", func(s *sim, r *run) { s.LogprobMode, r.Sampling.Temperature = "processed", 0.6 },
			"importance weights", "ok", "0.6", "processed", false},
		{"filters", func(s *sim, r *run) { s.LogprobMode, r.Sampling.TopK, r.Sampling.TopP = "processed", 20, 0.9 },
			"importance weights", "warn", "top_p, top_k", "processed", false},
		{"greedy", func(_ *sim, r *run) { r.Sampling.Temperature = 0 }, "importance weights", "warn", "temperature 0", "raw", false},
		{"logits", func(s *sim, _ *run) { s.LogprobMode = "logits" }, "replies", "fail", "logits", "unknown", false},
		{"no ids", func(s *sim, _ *run) { s.Fault = func(simvllm.Call) simvllm.Fault { return simvllm.NoIDs } },
			"replies", "fail", "no token ids", "unknown", false},
		{"sampling that the server refuses", func(_ *sim, r *run) { r.Sampling.Temperature = 3 }, "replies", "fail", "temperature", "raw", false},
		{"the context is shown", func(*sim, *run) {}, "context", "ok", "4096", "raw", false},
		{"another tokenizer", func(s *sim, _ *run) { s.Tokenizer = nil }, "tokenizer", "fail", "--tokenizer", "raw", true},
		{"rare text split another way", func(s *sim, _ *run) { s.Tokenizer = bytewise{tokenizer, " of"} }, "tokenizer", "ok", "same vocabulary", "raw", false},
		{"a special token that the server lacks", func(s *sim, _ *run) { s.Tokenizer = bytewise{tokenizer, "<think>"} }, "tokenizer", "fail", "<think>", "raw", true},
		{"another tokenizer behind chat", func(s *sim, r *run) { s.Tokenizer, r.API = nil, "chat" }, "tokenizer", "warn", "approximate", "none", false},
		{"chat needs no completions route", func(s *sim, r *run) { s.Missing, r.API = []string{"/v1/completions"}, "chat" },
			"replies", "ok", "chat", "none", false},
		{"unknown model", func(_ *sim, r *run) { r.Model = "other" }, "model", "fail", "the server has sim", "unknown", true},
		{"wrong key", func(s *sim, _ *run) { s.APIKey = "right" }, "model", "fail", "this server's key", "unknown", false},
		{"a ceiling on output", func(s *sim, _ *run) { s.OutputCeiling = 100 }, "output limit", "fail", "100 tokens", "raw", true},
	} {
		t.Run(tc.name, func(t *testing.T) {
			server := sim{Tokenizer: tokenizer, MaxLen: 4096}
			options := run{PolicyOptions: probe.PolicyOptions{Tokenizer: tokenizer, Thorough: true,
				Request: llm.Request{Sampling: trainer_bridge.Sampling{Temperature: 1, TopP: 1, RepetitionPenalty: 1, MaxTokens: 512}}}}
			tc.change(&server, &options)
			s, _, _ := serve(t, server)
			report, checks := probe.Policy(t.Context(), backends.Open(s.Server, options.API), options.PolicyOptions)
			expect(t, checks, "policy "+tc.check, tc.status, tc.text)
			if report.LogprobMode != tc.mode || (report.Err != nil) != (tc.status == "fail") || fault.IsInput(report.Err) != tc.input {
				t.Errorf("report = %+v", report)
			}
		})
	}
}

func TestPolicyProbesAreOneRoundOfSingleTokensAndSurviveAReload(t *testing.T) {
	arrived, round := make(chan struct{}, 6), make(chan struct{})
	go func() {
		for range 3 {
			<-arrived
		}
		close(round)
	}()
	s, sim, _ := serve(t, simvllm.Options{Policy: func(simvllm.Call) string {
		arrived <- struct{}{}
		<-round // probes in series would never get past this
		return "several tokens"
	}})
	for _, weights := range []string{"/1", "/2"} {
		if err := s.Reload(t.Context(), weights); err != nil {
			t.Fatal(err)
		}
		if report, _ := probe.Policy(t.Context(), s.Tokens, probe.PolicyOptions{}); report.Err != nil || report.Model.MaxLen != 32768 {
			t.Fatalf("report = %+v", report)
		}
	}
	if stats := sim.Stats(); stats.Requests["/v1/completions"] != 6 || stats.CompletionTokens != 6 || len(sim.Violations()) > 0 {
		t.Errorf("stats = %+v, violations = %q", stats, sim.Violations())
	}
}

func TestAServerThatIsDownGetsOneLine(t *testing.T) {
	s, _, listener := serve(t, simvllm.Options{})
	listener.Close()
	report, checks := probe.Policy(t.Context(), s.Tokens, probe.PolicyOptions{})
	if expect(t, checks, "policy server", "fail", listener.URL); len(checks) != 1 || !strings.Contains(report.Err.Error(), "after 4 attempts") {
		t.Errorf("checks = %+v", checks)
	}
}

func TestEmbedder(t *testing.T) {
	s, _, _ := serve(t, simvllm.Options{EmbedModel: "small", EmbedSize: 384})
	report, checks := probe.Embedder(t.Context(), s.Server, "")
	if expect(t, checks, "embedder vectors", "ok", "384"); report != (probe.EmbedderReport{Model: "small", Size: 384}) {
		t.Errorf("report = %+v", report)
	}

	s, _, _ = serve(t, simvllm.Options{Missing: []string{"/v1/embeddings"}})
	_, checks = probe.Embedder(t.Context(), s.Server, "")
	expect(t, checks, "embedder model", "fail", "--runner pooling")

	s, _, _ = serve(t, simvllm.Options{EmbedSize: 1})
	_, checks = probe.Embedder(t.Context(), s.Server, "")
	expect(t, checks, "embedder vectors", "fail", "same vector")
}

func TestJudge(t *testing.T) {
	for _, tc := range []struct{ onRight, onWrong, status, text string }{
		{"CORRECT", "INCORRECT", "ok", "right answer"},
		{"CORRECT", "CORRECT", "warn", "accepts"},
		{"INCORRECT", "INCORRECT", "warn", "refuses"},
		{"bananas", "bananas", "fail", "no verdict"},
	} {
		s, _, _ := serve(t, simvllm.Options{Policy: func(c simvllm.Call) string {
			if strings.Contains(c.Prompt, "Oslo") {
				return tc.onWrong
			}
			return tc.onRight
		}})
		checks, err := probe.Judge(t.Context(), judge.Settings{URL: s.URL(), Concurrency: 2}, remote.Options{})
		if expect(t, checks, "judge verdicts", tc.status, tc.text); (err != nil) != (tc.status == "fail") {
			t.Errorf("%+v: err = %v", tc, err)
		}
	}

	s, _, _ := serve(t, simvllm.Options{Fault: func(c simvllm.Call) simvllm.Fault {
		if c.Path == "/v1/chat/completions" {
			return simvllm.Status500
		}
		return simvllm.NoFault
	}})
	checks, _ := probe.Judge(t.Context(), judge.Settings{URL: s.URL(), Attempts: 100}, remote.Options{})
	expect(t, checks, "judge model", "fail", "after 4 attempts")

	checks, err := probe.Judge(t.Context(), judge.Settings{URL: s.URL(), Model: "other"}, remote.Options{})
	if expect(t, checks, "judge model", "fail", "the server has sim"); !fault.IsInput(err) {
		t.Errorf("a model that is not served gave %v, not an input error", err)
	}
}

func TestPrint(t *testing.T) {
	var out strings.Builder
	err := probe.Print(&out, []probe.Check{{Name: "server", Status: "ok", Detail: "up"}, {Name: "context length", Status: "fail", Detail: "too\tshort\nby far"}})
	if want := "ok    server          up\nfail  context length  too short by far\n"; err != nil || out.String() != want {
		t.Errorf("got %q, %v", out.String(), err)
	}
}
