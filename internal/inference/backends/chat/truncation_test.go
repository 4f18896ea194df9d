package chat_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/inference/backends/chat"
	"github.com/memroll/memroll/internal/inference/client/clienttest"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

func counted(finishReason string, prompt, completion, total int) string {
	return fmt.Sprintf(`{"choices":[{"message":{"content":"yes"},"finish_reason":%q}],
		"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d}}`, finishReason, prompt, completion, total)
}

func TestAReplyThatTheServersOwnCapEndedIsAFailure(t *testing.T) {
	s, _ := clienttest.Simulate(t, simvllm.Options{OutputCeiling: 20, Policy: func(simvllm.Call) string { return strings.Repeat("x", 99) }})
	r := clienttest.Request()
	r.Sampling.MaxTokens = 20
	if clienttest.Only(s.Tokens.Sample(t.Context(), r)) != nil || clienttest.Only(s.Chat.Sample(t.Context(), r)) != nil {
		t.Error("a reply that used all of max_tokens failed")
	}
	r.Sampling.MaxTokens = 50
	ask, _ := chat.Asker(t.Context(), s.Chat, "")
	for _, err := range []error{clienttest.Only(s.Tokens.Sample(t.Context(), r)), clienttest.Only(s.Chat.Sample(t.Context(), r)), clienttest.Only(ask(t.Context(), "well?"))} {
		clienttest.ExpectError(t, err, fault.Isolated, "cap ended the reply at 20 tokens")
	}
	for reply, capped := range map[string]bool{
		counted("length", 9, 3, 59):              false, // the rest was hidden thinking
		counted("length", 9, 48, 57):             false,
		chatReply(`{"content":"yes"}`, "length"): true,

		strings.Replace(counted("length", 9, 0, 9), "yes", "", 1):  true,
		strings.Replace(counted("length", 9, 0, 59), "yes", "", 1): false,
	} {
		s, _ := clienttest.Scripted(t, clienttest.OpenAIModels, clienttest.Always(200, reply))
		if err := clienttest.Only(s.Chat.Sample(t.Context(), r)); (err != nil) != capped {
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
		s, sc := clienttest.Scripted(t, clienttest.OpenAIModels, func(body string) (int, string) {
			return 200, counted("stop", tc.read(strings.Count(body, " ")), 1, 0)
		})
		r := clienttest.Request()
		r.User = strings.Repeat(" b", tc.words)
		if tc.ours > 0 {
			r.CountTokens = func(text string) int { return min(len(text), 1) * tc.ours }
		}
		for range 3 {
			err := clienttest.Only(s.Chat.Sample(t.Context(), r))
			if tc.cut {
				clienttest.ExpectError(t, err, fault.Isolated, fmt.Sprintf("context is too short: it read only %d tokens", tc.read(tc.words)))
			} else if err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
		if checks := len(sc.Sent()) - 3; checks != tc.checks {
			t.Errorf("%s: %d checks", name, checks)
		}
	}
}

func TestTheContextsOfLlamaCppAndOllama(t *testing.T) {
	s, _ := clienttest.Scripted(t, `{"data":[{"id":"sim","owned_by":"llamacpp","meta":{"n_ctx":512,"n_ctx_train":8192}}]}`, nil)
	if m, err := s.Model(t.Context(), ""); m.MaxLen != 512 {
		t.Errorf("got %+v, %v", m, err)
	}
	s, _ = clienttest.Scripted(t, clienttest.OpenAIModels, func(body string) (int, string) {
		if body == "" {
			return 200, `{"models":[{"name":"other:latest","context_length":9},{"name":"sim:latest","context_length":300}]}`
		}
		return 200, counted("stop", 290, 40, 330)
	})
	sampler, _ := s.Chat.Sampler(t.Context())
	if err := clienttest.Only(s.Chat.Sample(t.Context(), clienttest.Request())); err != nil || sampler.(llm.ContextFinder).FindContext(t.Context(), "sim") != 300 {
		t.Fatalf("no context was found: %v", err)
	}
	clienttest.ExpectError(t, clienttest.Only(s.Chat.Sample(t.Context(), clienttest.Request())), fault.Isolated, "outgrew the server's context of 300")
}
