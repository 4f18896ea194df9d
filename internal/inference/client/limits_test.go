package client_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/trainer_bridge"
)

func counted(finishReason string, prompt, completion, total int) string {
	return fmt.Sprintf(`{"choices":[{"message":{"content":"yes"},"finish_reason":%q}],
		"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d}}`, finishReason, prompt, completion, total)
}

func TestAReplyThatTheServersOwnCapEndedIsAFailure(t *testing.T) {
	s, _ := simulate(t, simvllm.Options{OutputCeiling: 20, Policy: func(simvllm.Call) string { return strings.Repeat("x", 99) }})
	r := request()
	r.Sampling.MaxTokens = 20
	if only(s.Complete(t.Context(), r)) != nil || only(s.Chat(t.Context(), r)) != nil {
		t.Error("a reply that used all of max_tokens failed")
	}
	r.Sampling.MaxTokens = 50
	ask, _ := s.Asker(t.Context(), "")
	for _, err := range []error{only(s.Complete(t.Context(), r)), only(s.Chat(t.Context(), r)), only(ask(t.Context(), "well?"))} {
		expectError(t, err, fault.Isolated, "cap ended the reply at 20 tokens")
	}
	for reply, capped := range map[string]bool{
		counted("length", 9, 3, 59):              false, // the rest was hidden thinking
		counted("length", 9, 48, 57):             false,
		chatReply(`{"content":"yes"}`, "length"): true,

		strings.Replace(counted("length", 9, 0, 9), "yes", "", 1):  true,
		strings.Replace(counted("length", 9, 0, 59), "yes", "", 1): false,
	} {
		s, _ := scripted(t, openAIModels, always(200, reply))
		if err := only(s.Chat(t.Context(), r)); (err != nil) != capped {
			t.Errorf("%s: %v", reply, err)
		}
	}
}

func TestAPromptThatTheServerCutIsAFailureWhateverItsTokenizer(t *testing.T) {
	for name, tc := range map[string]struct {
		words, ours int
		read        func(words int) int
		cut         bool
		checks      int
	}{
		"half of the context is kept":     {7712, 7712, func(int) int { return 2050 }, true, 3},
		"the context is just exceeded":    {4100, 4100, func(n int) int { return min(n, 4096) }, true, 3},
		"a context of any length":         {3333, 3333, func(n int) int { return min(n, 3111) }, true, 3},
		"our count is too low":            {5000, 3000, func(n int) int { return min(n, 4095) }, true, 3},
		"we have no count":                {9000, 0, func(int) int { return 1234 }, true, 3},
		"the counts agree":                {700, 700, func(n int) int { return n + 20 }, false, 0},
		"a better tokenizer":              {700, 2800, func(n int) int { return n }, false, 1},
		"a round number by chance":        {1024, 1024, func(n int) int { return n }, false, 1},
		"only the check is cut":           {4090, 4400, func(n int) int { return map[bool]int{false: n, true: 2050}[n > 4096] }, false, 1},
		"the server does not truly count": {700, 700, func(int) int { return 1 }, false, 0},
	} {
		s, sc := scripted(t, openAIModels, func(body string) (int, string) {
			return 200, counted("stop", tc.read(strings.Count(body, " ")), 1, 0)
		})
		r := request()
		r.User, r.PromptTokens = strings.Repeat(" b", tc.words), tc.ours
		for range 3 {
			err := only(s.Chat(t.Context(), r))
			if tc.cut {
				expectError(t, err, fault.Isolated, fmt.Sprintf("context is too short: it read only %d tokens", tc.read(tc.words)))
			} else if err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
		if checks := len(sc.sent()) - 3; checks != tc.checks {
			t.Errorf("%s: %d checks", name, checks)
		}
	}
}

func TestTheContextsOfLlamaCppAndOllama(t *testing.T) {
	s, _ := scripted(t, `{"data":[{"id":"sim","owned_by":"llamacpp","meta":{"n_ctx":512,"n_ctx_train":8192}}]}`, nil)
	if m, err := s.Model(t.Context(), ""); m.MaxLen != 512 {
		t.Errorf("got %+v, %v", m, err)
	}
	s, _ = scripted(t, openAIModels, func(body string) (int, string) {
		if body == "" {
			return 200, `{"models":[{"name":"other:latest","context_length":9},{"name":"sim:latest","context_length":300}]}`
		}
		return 200, counted("stop", 290, 40, 330)
	})
	if err := only(s.Chat(t.Context(), request())); err != nil || s.LoadedContext(t.Context(), "sim") != 300 {
		t.Fatalf("no context was found: %v", err)
	}
	expectError(t, only(s.Chat(t.Context(), request())), fault.Isolated, "outgrew the server's context of 300")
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

func TestTheClientTakesTheLogprobsThatABatchFileTakes(t *testing.T) {
	for logprob, taken := range map[float32]bool{5e-4: true, trainer_bridge.MaxLogprob: true, 1.1 * trainer_bridge.MaxLogprob: false} {
		s, _ := scripted(t, "", always(200, fmt.Sprintf(`{"choices":[{"text":"a","finish_reason":"stop","token_ids":[5],
			"prompt_token_ids":[7,8,9],"logprobs":{"token_logprobs":[%v]}}]}`, logprob)))
		if err := only(s.Complete(t.Context(), request())); (err == nil) != taken {
			t.Errorf("logprob %v: %v", logprob, err)
		}
	}
}
