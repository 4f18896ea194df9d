package chat_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/inference/backends/chat"
	"github.com/memroll/memroll/internal/inference/client/clienttest"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

func TestAskerIsGreedyAndLeavesOutThinking(t *testing.T) {
	for _, separate := range []bool{false, true} {
		s, _ := clienttest.Simulate(t, simvllm.Options{Reasoning: separate, MaxLen: 400, Policy: func(c simvllm.Call) string {
			if opening, ok := strings.CutSuffix(c.Prompt, "endless"); ok {
				return map[string]string{"": "<think>"}[opening] + strings.Repeat("CORRECT\n", 99)
			}
			return fmt.Sprintf("<think>no</think>\n%v %d", c.Temperature, c.MaxTokens)
		}})
		ask, err := chat.Asker(t.Context(), s.Chat, "")
		if err != nil {
			t.Fatal(err)
		}
		if answer, err := ask(t.Context(), "well?"); answer != "0 32" || err != nil {
			t.Errorf("got %q, %v", answer, err)
		}
		for _, prompt := range []string{"endless", "opened by the template and endless"} {
			clienttest.ExpectError(t, clienttest.Only(ask(t.Context(), prompt)), fault.Transient, "no answer within 100 tokens")
		}
	}
}

func TestTheJudgesBudgetIsSmallAndGrowsOnlyWhileItIsNeeded(t *testing.T) {
	for _, refuses := range []bool{false, true} {
		needs, budgets := 1, []int{}
		s, _ := clienttest.Scripted(t, clienttest.OpenAIModels, func(body string) (int, string) {
			fields := clienttest.Decoded(body)
			budget, _ := fields["max_completion_tokens"].(float64)
			if budget == 0 || fields["temperature"] != nil {
				return 400, ""
			}
			switch budgets = append(budgets, int(budget)); {
			case int(budget) >= needs:
				return 200, counted("stop", 9, needs, 0)
			case refuses:
				return 400, ""
			}
			return 200, counted("length", 9, int(budget), 0)
		})
		ask, _ := chat.Asker(t.Context(), s.Chat, "")
		asked := func(times int) string {
			for range times {
				budgets = nil
				if answer, err := ask(t.Context(), "well?"); answer != "yes" {
					t.Fatal(err)
				}
			}
			return fmt.Sprint(budgets)
		}
		got := asked(2)
		needs = 600
		got += asked(1) + asked(1)
		needs = 1
		if got += asked(70); got != "[32][32 256 2048][2048][32]" {
			t.Errorf("the budgets were %s", got)
		}
	}
}
