package eval_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/memroll/memroll/internal/app/eval"
	"github.com/memroll/memroll/internal/app/eval/stats"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

func TestEachSeedIsWhatThatSeedAloneGives(t *testing.T) {
	b := newBench(t, 6, simvllm.Options{Policy: scripted.Fallible}, "eval.repeats=2")
	var alone []float64
	for _, seed := range []int64{43, 42} {
		b.Seed = seed
		alone = slices.Insert(alone, 0, *b.run().Systems["crud"].Accuracy)
	}
	single := b.read("summary.csv") + b.read(eval.ResultsFile)

	b.set("eval.seeds=3")
	s := b.run()
	crud := s.Systems["crud"]
	values := crud.Headline.Seeds.Known()
	if s.Reused != 48 || crud.Scored != 72 || crud.Questions != 12 || !slices.Equal(values[:2], alone) || slices.Min(values) == slices.Max(values) {
		t.Fatalf("%d reused, %+v; the seeds gave %v, and alone %v", s.Reused, crud.Scores, values, alone)
	}
	mean := (values[0] + values[1] + values[2]) / 3
	sd := math.Hypot(math.Hypot(values[0]-mean, values[1]-mean), values[2]-mean) / math.Sqrt2
	b.want("accuracy", crud.Accuracy, mean)
	b.want("the spread", crud.EMSeeds.SD, sd)
	for file, want := range map[string]string{
		"summary.md":     fmt.Sprintf("| crud | 3 | %.1f ± %.1f |", 100*mean, 100*sd),
		"summary.csv":    fmt.Sprintf(",3,%v,", *crud.EMSeeds.SD),
		"seeds.csv":      fmt.Sprintf(",44,,em,%v,", values[2]),
		"results.csv":    ",44\n",
		eval.ResultsFile: `"seed":44`,
	} {
		if !strings.Contains(b.read(file), want) {
			t.Errorf("%s lacks %q:\n%s", file, want, b.read(file))
		}
	}

	b.set("eval.seeds=1")
	b.run()
	_, err := os.Stat(filepath.Join(b.dir, "seeds.csv"))
	if b.read("summary.csv")+b.read(eval.ResultsFile) != single || strings.Contains(single, "seed") || err == nil {
		t.Errorf("one seed gives other files than before: %v\n%s", err, b.read("summary.csv"))
	}
}

func TestSeedsOfSamplingNarrowADifferenceAsRepeatsDo(t *testing.T) {
	b := newBench(t, 6, simvllm.Options{Policy: scripted.Fallible}, "eval.systems=crud,rag", "eval.seeds=2")
	s := b.run()
	sums, crud := make([]stats.Cluster, 6), s.Systems["crud"]
	for _, r := range b.results() {
		sum := &sums[r.TaskID[1]-'0']
		sum.N += 0.5
		if *r.Correct {
			sum.Sum += map[string]float64{"crud": 1, "rag": -1}[r.System]
		}
	}
	b.want("the interval's low end", &crud.NetInterval[0], stats.Difference(sums, 12, b.Seed).Low)
	if *crud.NetSeeds.SD == 0 || strings.Contains(s.Text(""), "over tasks and seeds") {
		t.Error(s.Text(""))
	}
}

func TestAnInterruptedCommandGoesOnWithItsSeeds(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var calls atomic.Int32
	b := newBench(t, 4, simvllm.Options{Policy: func(c simvllm.Call) string {
		if calls.Add(1) == 70 {
			interrupt()
		}
		return scripted.Fallible(c)
	}}, "eval.seeds=3", "policy.concurrency=1")
	p, err := eval.NewPlan(b.Config, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := eval.Run(ctx, p, b.dir, progress.NewDisplay(io.Discard)); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	reused, resumed := b.run().Reused, b.read("seeds.csv")+b.read("results.csv")
	b.dir = t.TempDir()
	b.run()
	if whole := b.read("seeds.csv") + b.read("results.csv"); reused == 0 || reused == 24 || resumed != whole {
		t.Errorf("%d answers were reused, for\n%s\nand not\n%s", reused, resumed, whole)
	}
}

func TestSeedsShareTasksThatAreBuilt(t *testing.T) {
	b := newBench(t, 0, simvllm.Options{Policy: func(simvllm.Call) string { return "<answer>no</answer>" }},
		"eval.seeds=2", "tasks.documents=4", "env.chunk_documents=4", "tasks.max_questions=3")
	var rows []string
	for i := range 8 {
		rows = append(rows, fmt.Sprintf(`{"_id": "h%d", "question": "Who is %[1]d?", "answer": "P%[1]d", "supporting_facts": [["T%[1]d", 0]], "context": [["T%[1]d", ["P%[1]d is."]]]}`, i))
	}
	b.Eval.Files = []string{b.write(t.TempDir(), "hotpot.json", "["+strings.Join(rows, ",")+"]")}
	s := b.run()
	keys := map[int64][]string{}
	for _, r := range b.results() {
		keys[*r.Seed] = append(keys[*r.Seed], r.Key) // it holds the task's digest
	}
	if s.Datasets[0].Documents != 4 || len(keys[42]) == 0 || !slices.Equal(keys[42], keys[43]) {
		t.Errorf("%+v: %v", s.Datasets, keys)
	}
	if !strings.Contains(s.Text(""), "crud: every seed gave the same answers") {
		t.Error(s.Text(""))
	}
}

func TestAFailedSeedIsNotAveragedInSilence(t *testing.T) {
	var refused atomic.Pointer[string]
	b := newBench(t, 2, simvllm.Options{Fault: func(c simvllm.Call) simvllm.Fault {
		if text := refused.Load(); text != nil && strings.Contains(c.Prompt, *text) {
			return simvllm.Status400
		}
		return simvllm.NoFault
	}, Policy: func(c simvllm.Call) string {
		return strings.ReplaceAll(player(c), "<answer>Lima0", "<answer>Rome")
	}}, "eval.systems=crud,rag")
	b.want("accuracy", b.run().Systems["crud"].Accuracy, 0.75)

	b.set("eval.seeds=2")
	refused.Store(new("# Question"))
	s := b.run()
	crud := s.Systems["crud"]
	if spread := crud.Headline.Seeds; spread.N != 1 || spread.SD != nil || spread.Values[1] != nil {
		t.Errorf("%+v", spread)
	}
	if text := s.Text(""); !strings.Contains(text, "1 of 2") || !strings.Contains(text, "crud: seed 43 scored nothing") {
		t.Error(text)
	}

	// The task that is hard fails under one seed, which must not pass for spread.
	refused.Store(new("Ada0"))
	s = b.run()
	crud = s.Systems["crud"]
	b.want("accuracy", crud.Accuracy, 1)
	b.want("the spread", crud.Headline.Seeds.SD, 0)
	if !strings.Contains(s.Text(""), "crud: answers that failed under seed 43, and are left out under every seed: 2") {
		t.Error(s.Text(""))
	}
}

func TestGreedySeedsAreSaidToChangeNothing(t *testing.T) {
	b := newBench(t, 1, simvllm.Options{}, "eval.seeds=2", "eval.temperature=0")
	if text := b.run().Text(""); !strings.Contains(text, "crud: decoding is greedy") || !strings.Contains(b.stderr.String(), "decoding is greedy") {
		t.Errorf("%s\n%s", text, &b.stderr)
	}
}
