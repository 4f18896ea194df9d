//go:build slow

package sample_test

import (
	"strings"
	"testing"

	"github.com/memroll/memroll/datasets"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv"
)

// bridges returns the questions that name one of their two evidence pages,
// which names the other, which alone has the answer.
func bridges(t *testing.T, file string) (all []scripted.Hops) {
	set, err := datasets.Open(file, datasets.Options{Documents: 2, MaxQuestions: 1})
	if err != nil {
		t.Fatal(err)
	}
	defer set.Close()
	for i := range set.Len() {
		built, _ := set.Task(i)
		for j, first := range built.Documents {
			q, second, has := built.Questions[0], built.Documents[1-j], strings.Contains
			if has(q.Text, first.Title) && !has(q.Text, second.Title) && has(first.Text, second.Title) && has(second.Text, q.Answers[0]) && !has(first.Text, q.Answers[0]) {
				all = append(all, scripted.Hops{Question: q.Text, First: first.Title, Second: second.Title, Answer: q.Answers[0]})
			}
		}
	}
	return all
}

func TestTwoHopsOverHotpotQANeedMemory(t *testing.T) {
	corpus := testenv.Data(t, "hotpotqa/hotpot_dev_distractor_sample.json")
	hops := bridges(t, corpus)
	if len(hops) < 20 {
		t.Fatalf("only %d questions", len(hops))
	}
	for drop, want := range map[string]float64{"scratchpad": 1, "store": 1, "memory": 0} {
		b := newBench(t, 1, "web.backend=local", "web.corpus="+corpus, "web.results=3", "env.web_calls=6", "env.drop="+drop, "rollout.group_size=2", "rollout.groups_per_batch=64")
		b.Tasks.Files = []string{scripted.WebTasks(t, hops)}
		b.policy(simvllm.Options{Policy: scripted.Browser(hops)})
		if s := b.run(); s.Reward != want || s.Groups != len(hops) {
			t.Errorf("without %s: reward %v over %d of %d questions", drop, s.Reward, s.Groups, len(hops))
		}
	}
	t.Logf("%d questions", len(hops))
}
