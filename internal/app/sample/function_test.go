package sample_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/memroll/memroll/internal/app/audit"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/runfolder/runtest"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv"
	"github.com/memroll/memroll/internal/testkit/testenv/simtest"
	"github.com/memroll/memroll/trajectory"
)

// rewardServer returns the setting for a server that replies to each posted trajectory.
func rewardServer(t *testing.T, reply func(r *http.Request, body []byte) string) string {
	return "reward.url=" + simtest.InMemory(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			w.WriteHeader(http.StatusNotImplemented)
			return
		}
		body, _ := io.ReadAll(r.Body)
		_, _ = io.WriteString(w, reply(r, body))
	}))
}

// posted keeps what a server was sent, and pays by its length.
type posted struct {
	sync.Mutex
	bodies []string
}

func (p *posted) reply(_ *http.Request, body []byte) string {
	p.Lock()
	defer p.Unlock()
	p.bodies = append(p.bodies, string(body))
	return fmt.Sprint(len(body))
}

func (p *posted) take() (sorted []string) {
	p.Lock()
	defer p.Unlock()
	sorted, p.bodies = slices.Sorted(slices.Values(p.bodies)), nil
	return sorted
}

// scoreAgain is `grpo score --set … --out`, whose output must pass `grpo verify`.
func (b *bench) scoreAgain(settings ...string) (dir string, _ error) {
	b.Helper()
	o := audit.ScoreOptions{Config: new(config.Default()), Out: filepath.Join(b.TempDir(), "again")}
	testenv.Set(b.T, o.Config, settings...)
	for _, s := range settings {
		o.Given = append(o.Given, strings.Split(s, "=")[0])
	}
	if _, err := audit.Score(b.Context(), b.dir, o); err != nil {
		return "", err
	}
	if v, err := audit.Verify(b.Context(), o.Out); err != nil || !v.OK {
		b.Fatalf("verify: %v %q", err, v.Problems)
	}
	return o.Out, nil
}

func (b *bench) mustScoreAgain(settings ...string) string {
	b.Helper()
	dir, err := b.scoreAgain(settings...)
	if err != nil {
		b.Fatal(err)
	}
	return dir
}

func rewardsOf(groups []trajectory.Group) (all []float64) {
	for _, g := range groups {
		for _, m := range g.Members {
			all = append(all, m.Reward, m.Advantage)
		}
	}
	return all
}

// restless edits its entries, and writes notes that are cut, also while it answers.
func restless(c simvllm.Call) string {
	reply := sloppy(c) + fmt.Sprintf("<update_scratchpad>%d %s</update_scratchpad>", c.Seed, strings.Repeat("é ", int(c.Seed%40)))
	if strings.HasPrefix(reply, "<create_memory>") {
		reply += []string{"<update_memory>1: changed</update_memory>", "<delete_memory>1</delete_memory>", "", ""}[c.Seed%4]
	}
	return reply
}

func TestScoringAgainGivesAFunctionWhatALiveRunDoes(t *testing.T) {
	for _, questions := range []string{"env.questions=auto", "env.questions=after"} {
		var server posted
		shaped := []string{rewardServer(t, server.reply), "reward.terms=memory_size=1,tokens=1", "reward.credit=evidence"}
		var runs [2]*bench
		for i, more := range [][]string{nil, shaped} {
			runs[i] = newBench(t, 3, append(more, questions, "env.scratchpad_tokens=30", "rollout.groups=2")...)
			runs[i].policy(simvllm.Options{Policy: restless})
			runs[i].run()
		}
		plain, live, sent := runs[0], runs[1], server.take()
		again := plain.mustScoreAgain(shaped...)
		if got := server.take(); len(got) != 8 || !slices.Equal(got, sent) {
			t.Fatalf("with %s, a live run sent\n%s\nand scoring again\n%s", questions, strings.Join(sent, "\n"), strings.Join(got, "\n"))
		}
		if got, want := fmt.Sprint(rewardsOf(runtest.Groups(t, again))), fmt.Sprint(rewardsOf(live.groups())); got != want {
			t.Errorf("rewards %s, want %s", got, want)
		}
		live.dir = again // which is resumed as if it had been sampled so
		live.set("rollout.groups=3")
		live.run()

		if err := os.RemoveAll(plain.Policy.Tokenizer); err != nil {
			t.Fatal(err)
		}
		if _, err := plain.scoreAgain(shaped[0]); !fault.IsInput(err) || !strings.Contains(err.Error(), "--tokenizer") {
			t.Errorf("a cut note and no tokenizer give %v", err)
		}
	}
}

func TestAFunctionGetsTheColumnsOfTheBatchFile(t *testing.T) {
	t.Parallel()
	var server posted
	b := newBench(t, 1, rewardServer(t, server.reply))
	b.policy(simvllm.Options{Policy: sloppy})
	b.run()
	steps := map[string]map[string]any{}
	for _, body := range server.take() {
		var keys map[string]json.RawMessage
		var argument struct{ Steps []map[string]any }
		_, _ = json.Unmarshal([]byte(body), &keys), json.Unmarshal([]byte(body), &argument)
		if got := fmt.Sprint(slices.Sorted(maps.Keys(keys))); got != "[memory predictions score scratchpad steps task]" {
			t.Fatalf("the keys are %s", got)
		}
		for _, s := range argument.Steps {
			steps[fmt.Sprint(s["member"], s["step"])] = s
		}
	}
	out := filepath.Join(t.TempDir(), "steps.jsonl")
	if _, err := audit.Export(t.Context(), b.dir, audit.ExportOptions{Out: out}); err != nil {
		t.Fatal(err)
	}
	text, _ := os.ReadFile(out)
	for line := range strings.Lines(string(text)) {
		var want map[string]any
		_ = json.Unmarshal([]byte(line), &want)
		if want["terms"].(map[string]any)["function"] != want["reward"] {
			t.Errorf("the export has the terms %v and the reward %v", want["terms"], want["reward"])
		}
		want["prompt_tokens"], want["completion_tokens"] = len(want["prompt_ids"].([]any)), len(want["completion_ids"].([]any))
		want["observation"], want["step_reward"], want["by_answerer"] = nil, 0, false
		for key := range strings.FieldsSeq("format batch tokenizer_hash score terms prompt_ids completion_ids logprobs prefix_id shared_prefix_len reward advantage details") {
			delete(want, key)
		}
		if got := steps[fmt.Sprint(want["member"], want["step"])]; fmt.Sprint(got) != fmt.Sprint(want) {
			t.Fatalf("the function got\n%v\nwant\n%v", got, want)
		}
	}
}

func TestAPythonFunctionsTermsAreStoredAndKeptWithoutItsCode(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "mine.py")
	code := "def reward(t):\n  return {'right': 2 * t['score'], **({'note': -0.25} if t['scratchpad'] else {})}\n"
	if err := os.WriteFile(file, []byte(code), 0o600); err != nil {
		t.Fatal(err)
	}
	b := newBench(t, 2, "reward.function="+file+":reward", "reward.terms=invalid_actions=0.5", builtIn)
	b.policy(simvllm.Options{Policy: sloppy})
	s := b.run()
	var notes, scores float64
	for _, g := range b.groups() {
		for _, m := range g.Members {
			invalid := float64(strings.Count(fmt.Sprint(m.Steps), "unknown_id"))
			if want := 2*m.Score() - 0.25*min(invalid, 1) - 0.5*invalid; m.Reward != want {
				t.Errorf("the reward is %v with %+v, want %v", m.Reward, m.Details, want)
			}
			notes, scores = notes-0.25*min(invalid, 1)/8, scores+m.Score()/8
		}
	}
	if math.Abs(s.Terms["note"]-notes)+math.Abs(*s.Score-scores)+math.Abs(s.Terms["right"]-2*scores) > 1e-9 || notes == 0 {
		t.Errorf("the summary has the score %v and the terms %v, want %v and a note of %v", *s.Score, s.Terms, scores, notes)
	}
	if line := fmt.Sprintf("reward %.3f, score %.3f", s.Reward, scores); !strings.Contains(b.stderr.String(), line) {
		t.Errorf("want %q in\n%s", line, &b.stderr)
	}

	if err := os.Remove(file); err != nil {
		t.Fatal(err)
	}
	if got, want := rewardsOf(runtest.Groups(t, b.mustScoreAgain())), rewardsOf(b.groups()); !slices.Equal(got, want) {
		t.Errorf("with nothing changed the rewards are %v, want %v", got, want)
	}
	if _, err := b.scoreAgain("reward.metric=f1"); !fault.IsInput(err) || !strings.Contains(err.Error(), "only when you name it") {
		t.Errorf("another metric without the function gives %v", err)
	}
	bare := runtest.Groups(t, b.mustScoreAgain("reward.function=", "reward.terms="))
	if m := bare[0].Members[0]; m.Details != nil || m.Reward != b.groups()[0].Members[0].Score() {
		t.Errorf("without the function the reward is %v with %+v", m.Reward, m.Details)
	}
	if e, err := audit.Export(t.Context(), b.dir, audit.ExportOptions{Format: "sft", Out: filepath.Join(t.TempDir(), "sft")}); err != nil || e.BelowMinReward == 0 {
		t.Errorf("sft: %+v, %v", e, err)
	}
}

// tampered returns a run whose one group is b's first, with a changed member.
func (b *bench) tampered(change func(*trajectory.Trajectory)) *bench {
	source, _ := runfolder.Inspect(b.dir) // b.run has verified it
	manifest, _ := source.Manifest()
	run, err := runfolder.Open(b.TempDir(), manifest)
	if err != nil {
		b.Fatal(err)
	}
	for item := range source.Items(1) {
		change(&item.Group.Members[0])
		err = run.Add(item.Group, item.Task)
	}
	if err := errors.Join(err, run.Close()); err != nil {
		b.Fatal(err)
	}
	return &bench{T: b.T, dir: run.Dir()}
}

func TestVerifyFindsATamperedFunctionResult(t *testing.T) {
	t.Parallel()
	b := newBench(t, 1, rewardServer(t, func(*http.Request, []byte) string { return `{"a": 1, "b": 2}` }))
	b.policy(simvllm.Options{})
	b.run()
	for _, c := range []struct {
		tamper func(*trajectory.Trajectory)
		want   string
	}{
		{func(m *trajectory.Trajectory) { m.Reward++ }, "the reward is 4"},
		{func(m *trajectory.Trajectory) { m.Details.Terms["a"], m.Details.Terms["b"] = 2, 1 }, "with the terms map[a:2 b:1]"},
		{func(m *trajectory.Trajectory) { m.Details.Function = nil }, "lacks the results"},
		{func(m *trajectory.Trajectory) { m.Details.Score += 0.25 }, "the score is"},
		{func(m *trajectory.Trajectory) { m.Details.Memory = nil }, "its stored memory"},
	} {
		b.tampered(c.tamper).wantProblem(c.want)
	}
}

func TestABadReplySetsItsTaskAsideAndIsNeverAReward(t *testing.T) {
	t.Parallel()
	b := newBench(t, 3, rewardServer(t, func(_ *http.Request, body []byte) string {
		if strings.Contains(string(body), `"task_id":"t1"`) {
			return "null"
		}
		return "0.5"
	}))
	b.policy(simvllm.Options{})
	if s := b.run(); b.taskIDs() != "t0 t2" || s.NoSignalGroups != 2 || !strings.Contains(b.stderr.String(), `it returned "null"`) {
		t.Errorf("the tasks are %s, and %d have no signal\n%s", b.taskIDs(), s.NoSignalGroups, &b.stderr)
	}
}

func TestWaitingFunctionsDoNotHoldUpThePolicy(t *testing.T) {
	t.Parallel()
	// No call returns until all have come, which is 12 times what the policy runs at once.
	const groups = 24
	var calls atomic.Int32
	all := make(chan struct{})
	b := newBench(t, groups, "policy.concurrency=4", "hooks.timeout=1m", rewardServer(t, func(r *http.Request, _ []byte) string {
		if calls.Add(1) == 4*groups {
			close(all)
		}
		select {
		case <-all:
		case <-r.Context().Done():
		}
		return "1"
	}))
	b.policy(simvllm.Options{Policy: scripted.Retriever})
	if s := b.run(); s.Groups != groups || calls.Load() != 4*groups {
		t.Errorf("%d groups after %d calls", s.Groups, calls.Load())
	}
}

func TestAFunctionSeesAClassesStepRewardsAndVerifyAddsThemUp(t *testing.T) {
	t.Parallel()
	dir := testenv.Folder(t, map[string][]byte{
		"tasks.jsonl": []byte(`{"id": "a", "pay": 0.25}` + "\n"),
		"mine.py": []byte(`
class Game:
    max_moves = 2
    def reset(self, task):
        self.pay = task["pay"]
        return "begin"
    def step(self, action):
        return "go on", self.pay, False

def reward(t):
    return {s["observation"]: s["step_reward"] / t["task"]["pay"] + t["score"] for s in t["steps"]}
`),
	})
	b := newBench(t, 1, "env.module="+dir+"/mine.py:Game", builtIn)
	b.Tasks.Files = []string{dir + "/tasks.jsonl"}
	b.policy(simvllm.Options{Policy: func(simvllm.Call) string { return "<action>on</action>" }})
	b.run()
	m := runtest.Groups(t, b.mustScoreAgain("reward.function="+dir+"/mine.py:reward"))[0].Members[0]
	if got := fmt.Sprint(m.Reward, m.Details.Terms, m.OutOfMoves); got != "3 map[begin:1.5 go on:1.5] true" {
		t.Errorf("the reward, its terms and whether the moves ran out: %s", got)
	}
	b.tampered(func(m *trajectory.Trajectory) { m.Steps[0].Reward++ }).wantProblem("its steps' rewards add up to 1.5")
}
