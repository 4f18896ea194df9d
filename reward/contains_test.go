package reward_test

import (
	"strings"
	"testing"

	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/task"
)

func TestContainsPaysForOneAnswerInAnyWording(t *testing.T) {
	const where = "Where does Ada live?"
	for _, c := range []struct {
		question, golds string
		right, wrong    []string
	}{
		{where, "Lima",
			[]string{
				"Lima", "The answer is Lima, in Peru.", "it is lima.", "It is **Lima**", "Lima (Peru)", "In Lima's old town", "ＬＩＭＡ, I think",
				"Based on the documents, Ada currently lives in Lima, the capital of Peru.", "Die Antwort ist Lima", "It is maybe Lima",
			},
			[]string{
				"", "Limassol", "Oslo", "Lima or Oslo", "It is Oslo, or perhaps Lima", "Lima / Oslo", "Oslo, not Lima", "Lima, but I don't know",
				"Lima, Oslo, Rome", "Oslo, Rome and Lima", "Lima\nOslo\nRome", "Lima,Oslo,Rome", "Lima Oslo Rome Kyiv", "the answer is lima oslo rome kyiv",
				"Oslo lima Rome kyiv", "Lima in Oslo in Rome in Kyiv", "Oslo Lima, Rome Lima, Kyiv Lima",
				"Ada lives in Lima. Bo lives in Oslo. Cy lives in Rome.", "Ada lives in Lima Bo lives in Oslo Cy lives in Rome",
				"Lima " + strings.Repeat("noted earlier ", 20),
			}},
		{"Who won?", "Obama", []string{"It was former President Barack Obama."}, []string{"Obamacare"}},
		{where, "New York|NYC", []string{"She lives in New York City", "NYC or New York"}, []string{"York is new", "New York or Oslo"}},
		{"What is it?", "Tom and Jerry", []string{"The cartoon is Tom and Jerry, from 1940."}, []string{"Tom"}},
		{"Which band?", "The Beatles", []string{"They are Beatles songs"}, []string{"the band"}},
		{"Is it?", "no", []string{"No, they were born apart.", "The answer is no."}, []string{"It is not", "I know", "yes no", "Yes, no doubt", "no information"}},
		{"How many?", "12", []string{"There are 12 of them.", "12, as of 2020"}, []string{"120", "12.5", "-12", "12,000", "11 12", "11, 12", "It is 10 11 12 13", "11 or 12"}},
		{"How many?", "1,200", []string{"About 1200 people", "It had 1,200 people, all told"}, []string{"1,2005"}},
		{"Which option?", "B", []string{"I think it is B."}, []string{"A B C D", "A or B", "It is B, C"}},
		{"Which is older, Lima or Oslo?", "Lima", []string{"Lima is older."}, []string{"Lima Oslo", "Oslo is older than Lima", "Which is older, Lima or Oslo?"}},
		{"What does she play?", "tennis", []string{"She really enjoys playing tennis"}, []string{"golf, tennis, chess"}},
		{"她住在哪里？", "利马", []string{"答案是利马，位于秘鲁。"}, []string{"利马或奥斯陆", "利马、奥斯陆、罗马", "马利"}},
		{"对吗？", "是", []string{"是，他们同岁"}, []string{"不是", "是否"}},
	} {
		q := task.Question{ID: "q", Text: c.question, Answers: strings.Split(c.golds, "|")}
		for want, predictions := range [][]string{c.wrong, c.right} {
			for _, prediction := range predictions {
				got, err := reward.Scorer{Metric: reward.MetricContains}.Score(t.Context(), task.Task{Questions: []task.Question{q}}, map[string]string{"q": prediction})
				if err != nil || got != float64(want) {
					t.Errorf("%q for the gold %q scores %v, %v; want %d", prediction, c.golds, got, err, want)
				}
			}
		}
	}
}

func TestContainsKeepsTheRulesForAbstainingAndChoosing(t *testing.T) {
	for _, c := range []struct {
		dataset    string
		q          task.Question
		prediction string
		want       float64
	}{
		{"", task.Question{Unanswerable: true, Answers: []string{"Lima"}}, "It is Lima", 0},
		{"", task.Question{Unanswerable: true}, "unknown", 1},
		{"personamem", task.Question{Answers: []string{"(b)"}}, "(b) as well as (a)", 0},
		{"hotpotqa", task.Question{Answers: []string{"Lima"}}, "It is Lima, in Peru", 1},
	} {
		one := task.Task{Dataset: c.dataset, Questions: []task.Question{c.q}}
		got, err := reward.Scorer{Metric: reward.MetricContains}.Score(t.Context(), one, map[string]string{"": c.prediction})
		if err != nil || got != c.want {
			t.Errorf("%+v scores %v, %v", c, got, err)
		}
	}
}
