package reward

import (
	"context"
	"math"
	"testing"

	"github.com/memroll/memroll/task"
)

func scoreOf(t *testing.T, s Scorer, dataset string, q task.Question, prediction string) float64 {
	t.Helper()
	score, err := s.Score(t.Context(), task.Task{Dataset: dataset, Questions: []task.Question{q}}, map[string]string{q.ID: prediction})
	if err != nil {
		t.Fatal(err)
	}
	return score
}

func TestARewardPaysNothingForAHedge(t *testing.T) {
	adversarial := task.Question{Category: "adversarial", Unanswerable: true}
	list := task.Question{Category: "multi-hop", Answers: []string{"pottery, chess"}}
	either := task.Question{Text: "Is it in Lima or Oslo?", Answers: []string{"Lima"}}
	for _, c := range []struct {
		dataset          string
		q                task.Question
		prediction       string
		official, reward float64
	}{
		{"locomo", adversarial, "a sunset, not mentioned", 1, 0},
		{"locomo", adversarial, "a sunset no information available", 1, 0},
		{"locomo", list, "pottery, chess, not mentioned", 1, 0},
		{"locomo", list, "pottery, golf, chess, judo", 1, 0.5},
		{"locomo", asking("Yes"), "yes no", 2.0 / 3, 0.5},
		{"musique", asking("no"), "yes, no", 2.0 / 3, 0.5},
		{"hotpotqa", asking("New York"), "New York or Los Angeles", 4.0 / 7, 0.5},
		{"hotpotqa", asking("1990"), "1989, 1990, 1991", 0.5, 1.0 / 3},
		{"hotpotqa", asking("New York City"), "New York City (or Oslo)", 0.75, 0.5},
		{"", asking("B"), "A B C D", 0.4, 0.25},
		{"", asking("青川"), "青川或北山", 4.0 / 7, 0.5},
		{"", asking("Lima"), "Lima (unknown)", 2.0 / 3, 0},
		{"", either, "unknown whether Lima", 0.5, 0},

		// These commit themselves.
		{"locomo", adversarial, "Not mentioned.", 1, 1},
		{"locomo", list, "chess", 0.5, 0.5},
		{"locomo", list, "chess, potteries,", 1, 1},
		{"hotpotqa", asking("Lima"), "Lima, Peru", 2.0 / 3, 2.0 / 3},
		{"hotpotqa", asking("1,200 men"), "1,200", 2.0 / 3, 2.0 / 3},
		{"hotpotqa", asking("12 or 13 days"), "12 or 13", 6.0 / 7, 6.0 / 7},
		{"hotpotqa", asking("unknown causes"), "unknown", 2.0 / 3, 2.0 / 3},
		{"hotpotqa", asking("3 hours"), "3 hours or so", 2.0 / 3, 2.0 / 3},
		{"hotpotqa", asking("687 and 760 nm"), "687 and 760", 6.0 / 7, 6.0 / 7},
		{"hotpotqa", asking("Niccolò (or Nicolò) Paganini"), "Signor Niccolò or Nicolò Paganini", 8.0 / 9, 8.0 / 9},
		{"locomo", task.Question{Category: "multi-hop", Answers: []string{"clarinet and violin"}}, "violins, clarinets", 2.0 / 3, 2.0 / 3},
		{"", asking("A, B, C"), "A, B", 0.8, 0.8},
	} {
		_, official := Measure(c.dataset, c.q, c.prediction)
		reward := scoreOf(t, Scorer{Metric: MetricF1}, c.dataset, c.q, c.prediction)
		if math.Abs(official-c.official) > 1e-12 || math.Abs(reward-c.reward) > 1e-12 {
			t.Errorf("%q: the score is %v and the reward %v, want %v and %v", c.prediction, official, reward, c.official, c.reward)
		}
		for _, s := range []Scorer{{Metric: MetricF1, Official: true}, {Metric: MetricF1, Version: 1}} {
			if got := scoreOf(t, s, c.dataset, c.q, c.prediction); got != official && (c.dataset != "" || s.Official) {
				t.Errorf("%q by %+v: got %v, want %v", c.prediction, s, got, official)
			}
		}
	}
}

func TestOnlyEvaluationAsksTheJudgeAboutAHedge(t *testing.T) {
	lenient := judgeFunc(func(context.Context, task.Question, string) (bool, error) { return true, nil })
	for _, official := range []bool{false, true} {
		s := Scorer{Metric: MetricJudge, Judge: lenient, Official: official}
		for _, hedge := range []string{"Lima, or not mentioned", "Oslo or Lima", "Oslo, maybe Lima"} {
			if got := scoreOf(t, s, "longmemeval", asking("Lima"), hedge); got != oneIf(official) {
				t.Errorf("%q, official %v: got %v", hedge, official, got)
			}
		}
		if got := scoreOf(t, s, "musique", asking("US", "America"), "America, or the US"); got != 1 {
			t.Errorf("official %v: two names of the gold got %v", official, got)
		}
		if got := scoreOf(t, s, "longmemeval", asking("quiet sports"), "Try yoga or golf."); got != 1 {
			t.Errorf("official %v: advice got %v", official, got)
		}
	}
}
