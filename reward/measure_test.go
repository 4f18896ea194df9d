package reward

import (
	"context"
	"math"
	"strings"
	"testing"

	"github.com/memroll/memroll/task"
)

// The stems and LoCoMo's scores in this file are from testdata/locomo_oracle.py.

func TestStem(t *testing.T) {
	for pair := range strings.FieldsSeq(`days>day dying>die hopefully>hope caresses>caress ponies>poni ties>tie died>die spied>spi freed>freed feed>feed
		hopping>hop falling>fall filing>file conflated>conflat troubled>troubl sized>size happy>happi enjoy>enjoy
		relational>relat conditionally>condit geology>geolog generalization>gener electrical>electr adoption>adopt
		opinion>opinion controlling>control cease>ceas rate>rate news>news skies>sky as>as is>is ate>ate cafés>café
		naïvely>naïv`) {
		if word, want, _ := strings.Cut(pair, ">"); stem(word) != want {
			t.Errorf("stem(%q) = %q, want %q", word, stem(word), want)
		}
	}
}

func TestLocomoScoresByCategory(t *testing.T) {
	for _, c := range []struct {
		category, prediction, gold string
		em, f1                     float64
	}{
		{"single-hop", "She paints and camps", "painting, camping", 0, 0.8},
		{"single-hop", "The dog and cat", "cat, dog", 1, 1.0},
		{"single-hop", "yes", "Yes, she does", 0, 0.5},
		{"temporal", "May 7, 2023", "7 May 2023", 1, 1.0},
		{"temporal", "May 2023", "The sunday before 25 May 2023", 0, 0.5714285714285714},
		{"open-domain", "likely no", "Likely no; she prefers counseling", 1, 1.0},
		{"single-hop", "likely no", "Likely no; she prefers counseling", 0, 0.5714285714285714},
		{"multi-hop", "camping, swims, chess", "pottery, camping, swimming", 0, 0.6666666666666666},
		{"multi-hop", "camping swims chess", "pottery, camping, swimming", 0, 0.3333333333333333},
		{"1", "camping", "pottery, camping,", 0, 0.3333333333333333},
		{"3", "no", "No; never", 1, 1.0},
		{"single-hop", "the", "and", 1, 0},
		{"single-hop", "a\u0301 b", "\u0301 b", 0, 0.5},
		{"single-hop", "a\u00b2 b", "\u00b2 b", 1, 1.0},
	} {
		em, f1 := Measure("locomo", task.Question{Category: c.category, Answers: []string{c.gold}}, c.prediction)
		if em != c.em || math.Abs(f1-c.f1) > 1e-12 {
			t.Errorf("%+v: got %v and %v", c, em, f1)
		}
	}
}

func TestOnlyLocomosF1TakesItsPhrasesBesideAGuess(t *testing.T) {
	q := task.Question{Text: "What did Ada paint?", Category: "adversarial", Unanswerable: true}
	for prediction, want := range map[string][2]float64{
		"unknown": {1, 1}, "Not mentioned in the conversation": {1, 1}, "No information available.": {1, 1},
		"A sunset, or NOT MENTIONED": {0, 1}, "Ben did; no information available on her": {0, 1},
		"a sunset": {0, 0}, "a sunset or unknown": {0, 0}, " ": {0, 0},
	} {
		if em, f1 := Measure("locomo", q, prediction); [2]float64{em, f1} != want {
			t.Errorf("%q: got %v and %v, want %v", prediction, em, f1, want)
		}
		if em, f1 := Measure("longmemeval", q, prediction); em != want[0] || f1 != want[0] {
			t.Errorf("%q in LongMemEval: got %v and %v, want %v", prediction, em, f1, want[0])
		}
	}
}

func TestPersonaMemTakesOneOptionAndNoJudge(t *testing.T) {
	q := task.Question{ID: "q", Answers: []string{"(c)"}}
	tk := task.Task{Dataset: "personamem", Questions: []task.Question{q}}
	lenient := judgeFunc(func(context.Context, task.Question, string) (bool, error) { return true, nil })
	for prediction, want := range map[string]float64{
		"(c)": 1, "C": 1, "c.": 1, "Option C": 1, "(C) Try a pottery class": 1, "(c), yes (c)": 1,
		"(a)": 0, "a": 0, "(a) or (c)": 0, "(a)(b)(c)(d)": 0, "b, c": 0, "c is a fit": 0, "(b) not c": 0,
		"cat": 0, "c_1": 0, "cé": 0, "unknown": 0, "": 0,
	} {
		if em, f1 := Measure(tk.Dataset, q, prediction); em != want || f1 != want {
			t.Errorf("%q: got %v and %v, want %v", prediction, em, f1, want)
		}
		got, err := Scorer{Metric: MetricJudge, Judge: lenient}.Score(t.Context(), tk, map[string]string{"q": prediction})
		if got != want || err != nil {
			t.Errorf("%q with a judge: got %v, %v, want %v", prediction, got, err, want)
		}
	}
}

func TestScoreFollowsTheTasksDataset(t *testing.T) {
	for dataset, want := range map[string]float64{"locomo": 1, "longmemeval": 0, "hotpotqa": 0} {
		tk := task.Task{Dataset: dataset, Questions: []task.Question{{ID: "q", Answers: []string{"painting", "chess"}}}}
		if got, err := (Scorer{Metric: MetricF1}).Score(t.Context(), tk, map[string]string{"q": "paints"}); got != want || err != nil {
			t.Errorf("%s: got %v, %v, want %v", dataset, got, err, want)
		}
	}
}
