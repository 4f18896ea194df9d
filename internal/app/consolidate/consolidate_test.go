package consolidate_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/memroll/memroll/datasets"
	"github.com/memroll/memroll/internal/app/consolidate"
	"github.com/memroll/memroll/internal/app/eval"
	"github.com/memroll/memroll/internal/app/eval/ablate"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/memory/fluxmem"
	"github.com/memroll/memroll/internal/memory/fluxmem/fluxtest"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/task"
)

var (
	quiet    = progress.NewDisplay(io.Discard)
	training = []task.Task{fluxtest.Postal("Gus", "Bern"), fluxtest.Postal("Hal", "Cork"), fluxtest.Postal("Ida", "Doha")}
)

// lab is settings around a simulated server that records its prompts.
type lab struct {
	*testing.T
	config.Config
	graph string

	mu      sync.Mutex
	prompts []string
	// fails is in the prompts that get an error.
	fails string
}

func newLab(t *testing.T, o simvllm.Options) *lab {
	t.Parallel()
	l := &lab{T: t, Config: config.Default(), graph: filepath.Join(t.TempDir(), "graph.db")}
	o.Tokenizer, o.Policy = tokenizertest.New(t), func(c simvllm.Call) string { return fluxtest.Policy(c.Prompt) }
	o.Fault = func(c simvllm.Call) simvllm.Fault {
		l.mu.Lock()
		defer l.mu.Unlock()
		if strings.Contains(c.Prompt, "# ") {
			l.prompts = append(l.prompts, c.Prompt)
		}
		if l.fails != "" && strings.Contains(c.Prompt, l.fails) {
			return simvllm.Status400
		}
		return simvllm.NoFault
	}
	server := httptest.NewServer(simvllm.New(o))
	t.Cleanup(server.Close)
	l.Policy.URLs, l.Policy.Tokenizer, l.Policy.Attempts, l.Sampling.MaxTokens = []string{server.URL}, tokenizertest.Dir(t), 1, 256
	l.Systems.FluxMem.Rounds = 1
	return l
}

// heard returns the prompts so far, and has those that hold fails fail from now on.
func (l *lab) heard(fails string) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	prompts := l.prompts
	l.prompts, l.fails = nil, fails
	return prompts
}

func (l *lab) must(err error) {
	l.Helper()
	if err != nil {
		l.Fatal(err)
	}
}

func (l *lab) file(tasks ...task.Task) []string {
	var b bytes.Buffer
	for _, t := range tasks {
		l.must(datasets.Write(&b, t))
	}
	path := filepath.Join(l.TempDir(), "tasks.jsonl")
	l.must(os.WriteFile(path, b.Bytes(), 0o666))
	return []string{path}
}

func (l *lab) try(tasks ...task.Task) (consolidate.Summary, error) {
	c := l.Config
	c.Tasks.Files = l.file(tasks...)
	return consolidate.Run(l.Context(), c, l.graph, quiet)
}

func (l *lab) run(tasks ...task.Task) consolidate.Summary {
	l.Helper()
	s, err := l.try(tasks...)
	l.must(err)
	return s
}

func (l *lab) with(work func(*fluxmem.Graph)) {
	g, err := fluxmem.Load(l.Context(), l.graph)
	l.must(err)
	work(g)
	l.must(g.Close())
}

func (l *lab) export() (x fluxmem.Export) {
	l.with(func(g *fluxmem.Graph) { x = g.Export() })
	return x
}

func (l *lab) evalSettings(tasks ...task.Task) config.Config {
	c := l.Config
	c.Eval.Files, c.Eval.Systems, c.Systems.FluxMem.Graph = l.file(tasks...), []string{"fluxmem"}, l.graph
	return c
}

func (l *lab) eval(c config.Config, dir string) (eval.Summary, error) {
	p, err := eval.NewPlan(c, nil, nil)
	l.must(err)
	return eval.Run(l.Context(), p, dir, quiet)
}

func (l *lab) refused(err error, want string) {
	l.Helper()
	if calls := len(l.heard("")); !fault.IsInput(err) || !strings.Contains(err.Error(), want) || calls > 0 {
		l.Errorf("after %d calls, got %v; want %q", calls, err, want)
	}
}

func TestNoLabelReachesAPromptOrTheGraph(t *testing.T) {
	l, labelled := newLab(t, simvllm.Options{}), fluxtest.Postal("Gus", "Bern")
	labelled.Documents[0].ID = "LABEL"
	labelled.Questions[0] = task.Question{ID: "LABEL", Text: labelled.Questions[0].Text, Answers: []string{"LABEL", "Bern City"}, Evidence: []string{"LABEL"}, Category: "LABEL"}
	s := l.run(labelled)
	prompts := l.heard("")
	file, err := os.ReadFile(l.graph)
	l.must(err)
	if strings.Contains(strings.Join(prompts, "")+string(file), "LABEL") {
		t.Error("a label got out")
	}
	if s.Episodes != 1 || s.Right != 0 || s.Skills[0].Success != 1 || s.Skills[0].Text != fluxtest.Exact || s.Usage.Calls != len(prompts) {
		t.Errorf("after %d calls, got %+v", len(prompts), s)
	}
}

func TestTheGraphIsTheSameWhateverTheTimingAndTheFailuresOnTheWay(t *testing.T) {
	l := newLab(t, simvllm.Options{Latency: func(simvllm.Call) time.Duration { return rand.N(2 * time.Millisecond) }})
	l.Policy.Concurrency = 1
	l.run(training...)
	want := l.export()

	l.Policy.Concurrency, l.graph = 16, l.graph+"2"
	l.heard("town of")
	if _, err := l.try(training...); err == nil || fault.IsInput(err) {
		t.Errorf("with every question failing, got %v", err)
	}
	l.heard("town of Hal")
	if s := l.run(training...); s.Failed != 1 || s.Episodes != 2 {
		t.Errorf("with one question failing, got %+v", s)
	}
	l.heard("Skill 1: " + fluxtest.Exact)
	if _, err := l.try(training...); err == nil || !strings.Contains(err.Error(), "replaying task postal-") {
		t.Errorf("with replays failing, got %v", err)
	}
	l.heard("")
	if _, err := l.eval(l.evalSettings(fluxtest.Postal("Ada", "Lima")), t.TempDir()); !fault.IsInput(err) || !strings.Contains(err.Error(), "has not finished") {
		t.Errorf("an unfinished graph gave %v", err)
	}

	if s := l.run(training...); s.Reused != 3 || !reflect.DeepEqual(l.export(), want) {
		t.Errorf("got %+v and\n%+v\nwant\n%+v", s, l.export(), want)
	}
	if s := l.run(training...); s.Usage.Calls != 0 {
		t.Errorf("a finished consolidation made %d more calls", s.Usage.Calls)
	}
}

func TestUnlikeWorkIsNotMixedAndForgottenTextDoesNotComeBack(t *testing.T) {
	l := newLab(t, simvllm.Options{})
	l.run(training...)
	l.heard("")
	_, err := l.try(training[1:]...)
	l.refused(err, "task postal-Gus, which is not among these tasks")
	l.Systems.FluxMem.TopK++
	_, err = l.try(training...)
	l.refused(err, `systems.fluxmem.top_k was "5" and is "6"`)
	l.Systems.FluxMem.TopK--

	l.with(func(g *fluxmem.Graph) {
		_, err := g.Forget(t.Context(), nil, []string{"Bern"})
		l.must(err)
	})
	if s := l.run(training...); s.Episodes != 2 || len(s.Skills) != 1 || strings.Contains(fmt.Sprint(l.heard(""), l.export().Nodes), "Bern") {
		t.Errorf("got %+v", s)
	}
}

func TestAnEvaluationRefusesAnOverlapAndFollowsTheGraphsContent(t *testing.T) {
	l, dir := newLab(t, simvllm.Options{}), t.TempDir()
	l.Eval.Files = l.file(fluxtest.Postal("Ada", "Lima"), training[1])
	_, err := l.try(training...)
	l.refused(err, "as training task postal-Hal did")
	l.Eval.Files = nil
	l.run(training[:2]...)
	l.heard("")
	overlapping := l.evalSettings(fluxtest.Postal("Ada", "Lima"), training[1])
	_, err = l.eval(overlapping, dir)
	l.refused(err, "as training task postal-Hal did")
	overlapping.Eval.AllowOverlap = true
	_, err = l.eval(overlapping, t.TempDir())
	l.must(err)

	reused := func() int {
		s, err := l.eval(l.evalSettings(fluxtest.Postal("Ada", "Lima")), dir)
		l.must(err)
		return s.Reused
	}
	first := reused()
	l.must(os.Rename(l.graph, l.graph+"2"))
	l.graph += "2"
	moved := reused()
	l.run(training...)
	l.heard("")
	if changed := reused(); first != 0 || moved != 1 || changed != 0 || len(l.heard("")) == 0 {
		t.Errorf("answers reused: %d at first, %d after the graph moved, %d after it changed", first, moved, changed)
	}
}

func TestAnAblationShowsWhatEachStageIsWorth(t *testing.T) {
	l := newLab(t, simvllm.Options{})
	l.run(training...)
	c := l.evalSettings(fluxtest.Postal("Ada", "Lima"), fluxtest.Task("misled", "Where does Bo live?", "Oslo", "Rumour says that Bo does live in Rome.", "Bo lives in Oslo."))
	s, err := ablate.Run(t.Context(), c, ablate.Options{
		Sweeps:   []string{"systems.fluxmem.rounds=0,1"},
		Variants: []string{"full", "no-1:systems.fluxmem.stage1=false", "no-2:systems.fluxmem.stage2=false", "no-3:systems.fluxmem.stage3=false"},
	}, t.TempDir(), quiet)
	l.must(err)
	got := map[string]float64{}
	for name, row := range s.Systems {
		got[name] = *row.Accuracy
	}
	if want := map[string]float64{"full": 1, "systems.fluxmem.rounds=1": 1, "systems.fluxmem.rounds=0": 0.5, "no-1": 0.5, "no-2": 0.5, "no-3": 0.5}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestAJudgeWithNoVerdictIsCountedAndEndsNothing(t *testing.T) {
	l := newLab(t, simvllm.Options{})
	// Hal's episode is not judged, nor is Zed's replay, which the exact skill turns into "Graz City".
	judge := httptest.NewServer(simvllm.New(simvllm.Options{Tokenizer: tokenizertest.New(t), Policy: func(c simvllm.Call) string {
		if strings.Contains(c.Prompt, "Cork") || strings.Contains(c.Prompt, "Graz City") {
			return "Hm."
		}
		return "INCORRECT"
	}}))
	defer judge.Close()
	l.Reward.Metric, l.Judge.URL, l.Systems.FluxMem.SkillRounds = "judge", judge.URL, 2
	zed := fluxtest.Postal("Zed", "Graz")
	zed.Questions[0].Answers = []string{"Linz"}
	if s := l.run(training[0], training[1], zed); s.Failed != 1 || s.Episodes != 2 || s.Unjudged != 1 || s.Skills[0].Success != 1 {
		t.Errorf("got %+v", s)
	}
}

func TestAReplayThatDoesNotFitIsCountedAndEndsNothing(t *testing.T) {
	l := newLab(t, simvllm.Options{})
	l.Systems.FluxMem.Stage2, l.Systems.FluxMem.SkillRounds, l.Systems.FluxMem.ChunkChars, l.Systems.Calls.MaxTokens = false, 2, 4000, 256
	long := fluxtest.Postal("Zed", "Graz")
	long.Documents[1].Text = strings.Repeat("z", 2000)
	l.run(long)
	// The context holds the question's first prompt, and not a token more.
	l.Policy.ContextTokens = tokenizertest.New(t).Count(l.heard("")[0]) + l.Sampling.MaxTokens
	l.graph += "2"

	s := l.run(training[0], training[1], long)
	if s.Episodes != 3 || s.TooLong != 2 || s.Skills[0].Episodes != 3 || s.Skills[0].Success != 1 {
		t.Errorf("got %+v", s)
	}
	var printed strings.Builder
	if l.must(s.Print(&printed)); !strings.Contains(printed.String(), "2 replays or requests for a skill did not fit") {
		t.Errorf("printed:\n%s", &printed)
	}
}

func TestATextThatTheEmbedderRefusesCostsOnlyItsQuestions(t *testing.T) {
	l := newLab(t, simvllm.Options{})
	l.Embedder.URL = l.Policy.URLs[0]
	l.heard("Hal lives in")
	if s := l.run(training...); s.Failed != 1 || s.Episodes != 2 {
		t.Errorf("got %+v", s)
	}
}
