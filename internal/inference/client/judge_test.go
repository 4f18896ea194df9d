package client_test

import (
	"fmt"
	"testing"
)

func TestTheJudgesBudgetIsSmallAndGrowsOnlyWhileItIsNeeded(t *testing.T) {
	for _, refuses := range []bool{false, true} {
		needs, budgets := 1, []int{}
		s, _ := scripted(t, openAIModels, func(body string) (int, string) {
			fields := decoded(body)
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
		ask, _ := s.Asker(t.Context(), "")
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
