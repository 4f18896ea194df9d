package datasets

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/platform/fault"
)

// benchmark saves n records of 5 paragraphs. Record i's evidence is "Ei" and
// "Ei+1", so neighbours share some; its distractors are "Di", "Di+1" and "Common".
func benchmark(t *testing.T, n int) string {
	var b strings.Builder
	for i := range n {
		fmt.Fprintf(&b, `{"_id":"%[1]d","dataset":"hotpotqa","question":"Q%[1]d?","answer":"A%[1]d","supporting_facts":[["E%[1]d",0],["E%[2]d",0]],"context":`+
			`[["E%[1]d",["x"]],["E%[2]d",["x"]],["D%[1]d",["x"]],["D%[2]d",["x"]],["Common",["x"]]]}`+"\n", i, i+1)
	}
	return save(t, "benchmark.jsonl", b.String())
}

func TestBuildingKeepsItsPromises(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 6))
	for range 60 {
		n, low := 1+rng.IntN(40), 1+rng.IntN(4)
		o := Options{Seed: rng.Int64(), Documents: 1 + rng.IntN(60), MinQuestions: low, MaxQuestions: low + rng.IntN(6)}
		s, tasks := load(t, benchmark(t, n), o)
		asked := map[int]int{}
		for place, tk := range tasks {
			titles, needed, own := map[string]bool{}, map[string]bool{}, map[string]bool{"Common": true}
			for j, d := range tk.Documents {
				if titles[d.Title] || d.ID != fmt.Sprintf("d%d", j+1) {
					t.Fatalf("%+v: %+v repeats, or its id is not its position", o, d)
				}
				titles[d.Title] = true
			}
			for _, q := range tk.Questions {
				var i int
				_, _ = fmt.Sscan(q.ID, &i)
				asked[i]++
				want := []string{fmt.Sprintf("E%d: x", i), fmt.Sprintf("E%d: x", i+1)}
				slices.Sort(want)
				if got := evidence(tk, q); !slices.Equal(got, want) || q.Answers[0] != "A"+q.ID {
					t.Fatalf("%+v: %+v has the evidence %q", o, q, got)
				}
				for _, k := range []int{i, i + 1} {
					needed[fmt.Sprint("E", k)], own[fmt.Sprint("E", k)], own[fmt.Sprint("D", k)] = true, true, true
				}
			}
			if want := max(len(needed), min(o.Documents, 2*(n+1)+1)); len(titles) != want {
				t.Fatalf("%+v: %d documents, want %d", o, len(titles), want)
			}
			if len(needed) > o.Documents {
				wantNote(t, s, "to keep all of its evidence")
			}
			kept := 0
			for title := range own {
				if titles[title] {
					kept++
				}
			}
			if kept != min(len(own), len(titles)) {
				t.Fatalf("%+v: padding took the place of a question's own paragraph", o)
			}
			if k := len(tk.Questions); k > o.MaxQuestions || k < low && place != len(tasks)-1 {
				t.Fatalf("%+v: task %d has %d questions", o, place, k)
			} else if k < low {
				wantNote(t, s, "from those left over")
			}
		}
		for i := range n {
			if asked[i] != 1 {
				t.Fatalf("%+v: question %d is asked %d times", o, i, asked[i])
			}
		}
	}
}

func TestNoTaskIsShortWhenTheQuestionsCanBeDealtOut(t *testing.T) {
	path := benchmark(t, 11)
	for seed := range int64(20) {
		if s, _ := load(t, path, Options{Seed: seed, Documents: 10, MinQuestions: 3, MaxQuestions: 5}); len(s.Notes()) > 0 {
			t.Errorf("seed %d: %q", seed, s.Notes())
		}
	}
}

func TestQuestionCountsAndEvidencePositionsAreAsDesigned(t *testing.T) {
	_, tasks := load(t, benchmark(t, 4000), Options{Documents: 24})
	var sizes [11]float64
	var quarters [4]float64
	supporting := 0.0
	for _, tk := range tasks {
		sizes[len(tk.Questions)] += 1 / float64(len(tasks))
		for _, q := range tk.Questions {
			for j, d := range tk.Documents {
				if slices.Contains(q.Evidence, d.ID) {
					quarters[j/6]++
					supporting++
				}
			}
		}
	}
	if math.Abs(sizes[1]-0.5) > 0.05 || slices.Min(sizes[2:]) < 0.03 || slices.Max(sizes[2:]) > 0.08 {
		t.Errorf("shares of tasks by their number of questions: %.3f", sizes)
	}
	if slices.Min(quarters[:])/supporting < 0.23 {
		t.Errorf("evidence by quarter of its task: %v", quarters)
	}
}

func TestOnlyTheSeedAndTheOptionsDecide(t *testing.T) {
	path, o := benchmark(t, 60), Options{Seed: 3, Documents: 30}
	s, all := load(t, path, o)
	if file, again := load(t, save(t, "f", written(t, all)), Options{}); file.Fingerprint() != s.Fingerprint() || !reflect.DeepEqual(again, all) {
		t.Error("the written tasks are not the built ones")
	}
	o.Limit = 4
	if _, first := load(t, path, o); !reflect.DeepEqual(first, all[:4]) {
		t.Error("a limit changes the tasks that it keeps")
	}
	o.Documents = 60
	_, longer := load(t, path, o)
	for i, tk := range longer {
		if tk.Questions[0].ID != all[i].Questions[0].ID || len(tk.Questions) != len(all[i].Questions) || tk.ID == all[i].ID {
			t.Errorf("more documents should keep task %d's questions and change its id", i)
		}
	}
	if other, _ := load(t, path, Options{Seed: 4, Documents: 30}); other.Fingerprint() == s.Fingerprint() {
		t.Error("another seed gives the same tasks")
	}
}

func TestBadOptions(t *testing.T) {
	for _, o := range []Options{{Documents: -1}, {Documents: 1 << 30}, {MinQuestions: 5, MaxQuestions: 2}, {MinQuestions: -1}, {Limit: -1}} {
		if _, err := Open("testdata/hotpot.json", o); !fault.IsInput(err) {
			t.Errorf("%+v: got %v", o, err)
		}
	}
}
