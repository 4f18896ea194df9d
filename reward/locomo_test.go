package reward_test

import (
	"testing"

	"github.com/memroll/memroll/datasets"
	"github.com/memroll/memroll/internal/testkit/testenv"
	"github.com/memroll/memroll/reward"
)

func TestNoEndingLiftsARewardOnLocomo(t *testing.T) {
	set, err := datasets.Open(testenv.Data(t, "locomo/locomo10_part.json"), datasets.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer set.Close()
	conversation, err := set.Task(0)
	if err != nil {
		t.Fatal(err)
	}
	score := func(s reward.Scorer, ending string) float64 {
		predictions := map[string]string{}
		for _, q := range conversation.Questions {
			predictions[q.ID] = "a sunset" + ending
			if !q.Unanswerable {
				predictions[q.ID] = q.Answers[0] + ending
			}
		}
		score, err := s.Score(t.Context(), conversation, predictions)
		if err != nil {
			t.Fatal(err)
		}
		return score
	}
	training, evaluation := reward.Scorer{Metric: reward.MetricF1}, reward.Scorer{Metric: reward.MetricF1, Official: true}
	plain := score(training, "")
	if plain != score(evaluation, "") || score(evaluation, ", not mentioned") <= plain {
		t.Errorf("a reward of %v; officially %v, and %v with a hedge", plain, score(evaluation, ""), score(evaluation, ", not mentioned"))
	}
	for _, ending := range []string{", not mentioned", " not mentioned", " (No information available)", " or unknown", ", yes, no, chess"} {
		if got := score(training, ending); got >= plain {
			t.Errorf("%q lifts the reward from %v to %v", ending, plain, got)
		}
	}
}
