//go:build slow

package reward_test

import (
	"bytes"
	"encoding/json"
	"math"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/memroll/memroll/datasets"
	"github.com/memroll/memroll/internal/testkit/testenv"
	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/task"
)

func TestLocomoEqualsNLTKOnTheSample(t *testing.T) {
	set, err := datasets.Open(testenv.Data(t, "locomo/locomo10_part.json"), datasets.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer set.Close()
	var (
		vocabulary []string
		cases      [][3]string // category, prediction, gold
	)
	for i := range set.Len() {
		tk, err := set.Task(i)
		if err != nil {
			t.Fatal(err)
		}
		turns := map[string]string{}
		for _, d := range tk.Documents {
			turns[d.ID], vocabulary = d.Text, append(vocabulary, reward.LocomoWords(d.Text)...)
		}
		for _, q := range tk.Questions {
			vocabulary = append(vocabulary, reward.LocomoWords(q.Text+" "+strings.Join(q.Answers, " "))...)
			for _, gold := range q.Answers {
				reversed := strings.Fields(gold)
				slices.Reverse(reversed)
				predictions := []string{gold, q.Text, strings.Join(reversed, " "), strings.ReplaceAll(gold+" ", " ", "s ")}
				for _, id := range q.Evidence {
					predictions = append(predictions, turns[id])
				}
				for _, p := range predictions {
					cases = append(cases, [3]string{q.Category, p, gold})
				}
			}
		}
	}
	vocabulary = slices.Compact(slices.Sorted(slices.Values(vocabulary)))
	sampled := len(vocabulary)
	// Chat has few of the rarer suffixes, so each is also put on a range of stems.
	suffixes := slices.Concat(reward.DoubleSuffixes, reward.LastSuffixes,
		strings.Fields("alli ally logi logy icate ative alize iciti ical ful ness ion sion tion ies ied eed sses y ll e at bl iz"))
	for _, root := range strings.Fields("a b y ab by yy ayy hop box fizz fall geo é aéé café rel relat condit gener patroll 9") {
		for _, first := range append(suffixes, "") {
			first, _, _ = strings.Cut(first, ">")
			for _, second := range []string{"", "s", "ed", "ing", "ly", "ally", "ness", "e"} {
				vocabulary = append(vocabulary, root+first+second)
			}
		}
	}
	for word := range reward.IrregularStems {
		vocabulary = append(vocabulary, word)
	}

	asked, _ := json.Marshal(map[string]any{"words": vocabulary, "cases": cases})
	oracle := exec.CommandContext(t.Context(), testenv.Python(t), "testdata/locomo_oracle.py")
	oracle.Stdin, oracle.Stderr = bytes.NewReader(asked), os.Stderr
	out, err := oracle.Output()
	if err != nil {
		t.Fatalf("the oracle, which needs nltk, failed: %v", err)
	}
	var want struct {
		Stems  []string
		Scores [][2]float64
	}
	if err := json.Unmarshal(out, &want); err != nil || sampled < 5000 || len(cases) < 5000 {
		t.Fatalf("%d words and %d cases: %v", sampled, len(cases), err)
	}
	for i, word := range vocabulary {
		if got := reward.Stem(word); got != want.Stems[i] {
			t.Errorf("stem(%q) = %q, want %q", word, got, want.Stems[i])
		}
	}
	for i, c := range cases {
		em, f1 := reward.Measure("locomo", task.Question{Category: c[0], Answers: c[2:]}, c[1])
		if em != want.Scores[i][0] || math.Abs(f1-want.Scores[i][1]) > 1e-12 {
			t.Errorf("%q: got %v and %v, want %v", c, em, f1, want.Scores[i])
		}
	}
	t.Logf("%d words of the sample, %d constructed ones, %d pairs", sampled, len(vocabulary)-sampled, len(cases))
}
