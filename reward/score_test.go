package reward

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/memroll/memroll/task"
)

type judgeFunc func(context.Context, task.Question, string) (bool, error)

func (f judgeFunc) Correct(ctx context.Context, q task.Question, p string) (bool, error) {
	return f(ctx, q, p)
}

var four = task.Task{ID: "t", Questions: []task.Question{
	{ID: "a", Answers: []string{"Lima"}},
	{ID: "b", Answers: []string{"New York City", "NYC"}},
	{ID: "c", Answers: []string{"yes"}},
	{ID: "d", Text: "Where does Ada live?", Unanswerable: true},
}}

func TestScore(t *testing.T) {
	type given = map[string]string
	for _, c := range []struct {
		name, dataset string
		metric        Metric
		predictions   given
		want          float64
	}{
		{"all right", "", "", given{"a": "lima", "b": "nyc", "c": "Yes.", "d": "unknown"}, 1},
		{"one answer given to every question counts once", "", "em", given{"a": "Lima", "b": "Lima", "c": "Lima", "d": "Lima"}, 0.25},
		{"answers to the wrong questions", "", "em", given{"a": "NYC", "b": "Lima"}, 0},
		{"answers to no question add nothing", "", "em", given{"a": "Lima", "": "Lima", "z": "NYC"}, 0.25},
		{"silence is not abstaining", "", "em", given{"d": " "}, 0},
		{"abstaining from an answerable question", "", "em", given{"a": "unknown"}, 0},
		{"the best alternative", "", "f1", given{"b": "York"}, 0.125},
		{"HotpotQA's rule for yes", "hotpotqa", "f1", given{"c": "yes it is"}, 0},
		{"MuSiQue has no such rule", "musique", "f1", given{"c": "yes it is"}, 0.125},
	} {
		tk := four
		tk.Dataset = c.dataset
		got, err := Scorer{Metric: c.metric}.Score(t.Context(), tk, c.predictions)
		if err != nil || got != c.want {
			t.Errorf("%s: got %v, %v, want %v", c.name, got, err, c.want)
		}
	}
}

func TestUnansweredNeverMatchesAGoldWithNoWords(t *testing.T) {
	band := task.Task{Questions: []task.Question{{ID: "q", Answers: []string{"The The"}}}}
	if got, err := (Scorer{}).Score(t.Context(), band, nil); got != 0 || err != nil {
		t.Errorf("got %v, %v, want 0", got, err)
	}
}

func TestAbstains(t *testing.T) {
	for prediction, want := range map[string]bool{
		"Unknown.":                                          true,
		"I don’t know":                                      true,
		"No information available":                          true,
		"Not mentioned in the conversation.":                true,
		"The documents do not say where Ada lives.":         true,
		"This cannot be determined from the given context.": true,
		"I don't have enough information to answer.":        true,
		"Lima":                             false,
		"no":                               false,
		"Lima or unknown":                  false,
		"Not mentioned, but probably Oslo": false,
		"Unknown Pleasures":                false,
	} {
		if got := abstains("Where does Ada live?", prediction); got != want {
			t.Errorf("abstains(%q) = %v", prediction, got)
		}
	}
}

func TestJudgeIsAskedOnlyWhenTextCannotDecide(t *testing.T) {
	var asked []string
	s := Scorer{Metric: MetricJudge, Judge: judgeFunc(func(_ context.Context, q task.Question, p string) (bool, error) {
		asked = append(asked, q.ID+"="+p)
		return true, nil
	})}
	got, err := s.Score(t.Context(), four, map[string]string{"a": "lima", "b": "the Big Apple", "d": "unknown"})
	if got != 0.75 || err != nil || strings.Join(asked, ";") != "b=the Big Apple" {
		t.Errorf("got %v, %v after asking %q", got, err, asked)
	}
}

func TestJudgeFailureIsAnErrorAndEndsTheOtherCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		down, waiting := errors.New("judge is down"), make(chan struct{})
		s := Scorer{Metric: MetricJudge, Judge: judgeFunc(func(ctx context.Context, q task.Question, _ string) (bool, error) {
			if q.ID == "b" {
				<-waiting
				return false, down
			}
			close(waiting)
			<-ctx.Done()
			return false, ctx.Err()
		})}
		if _, err := s.Score(t.Context(), four, map[string]string{"a": "x", "b": "y"}); !errors.Is(err, down) {
			t.Errorf("got %v, want the judge's error", err)
		}
	})
}

func TestScoreRefuses(t *testing.T) {
	for want, c := range map[string]struct {
		Scorer
		task.Task
	}{
		`unknown metric "bleu"`: {Scorer{Metric: "bleu"}, four},
		"needs a judge":         {Scorer{Metric: MetricJudge}, four},
		"no questions":          {Scorer{}, task.Task{ID: "t"}},
		"has no answers":        {Scorer{}, task.Task{Questions: []task.Question{{ID: "q"}}}},
	} {
		if _, err := c.Score(t.Context(), c.Task, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
