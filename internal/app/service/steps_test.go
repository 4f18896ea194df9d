package service_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

type state struct {
	ID          string
	Step        int
	Done        bool
	Overflowed  bool
	Observation struct {
		PromptIDs []int32 `json:"prompt_ids"`
		Messages  []struct{ Role, Content string }
		MaxTokens int `json:"max_tokens"`
		Retrieved []struct{ ID int }
	}
	Result struct {
		Actions   []struct{ Op, Outcome string }
		StoreSize int `json:"store_size"`
	}
	Reward *float64
}

func (s state) path() string { return "/v1/environments/" + s.ID }

func (b *bench) reset(t task.Task) state {
	b.Helper()
	return parse[state](b, b.ok("POST", "/v1/environments", object{"task": t}))
}

func (b *bench) step(s state, completions ...string) state {
	b.Helper()
	for _, text := range completions {
		s = parse[state](b, b.ok("POST", s.path()+"/step", object{"step": s.Step, "completion": text}))
	}
	return s
}

func TestAnEnvironmentReplaysAGroupsMembers(t *testing.T) {
	b := newBench(t, "policy.context_tokens=5207") // just room for the task and a whole reply
	b.policy(simvllm.Options{EOS: tokenizertest.New(t).Encode(nil, "<|im_end|>", nil)[0]})
	b.start()
	g, _ := b.group(object{"place": 1})
	b.Policy.URLs = nil
	b.start()
	b.refused(b.do("POST", "/v1/groups", object{"task": scripted.Task(1)}), 501, "no_policy", "--policy")

	for i, m := range g.Members {
		s := b.reset(scripted.Task(1))
		for _, want := range m.Steps {
			if o := s.Observation; s.Reward != nil || !slices.Equal(o.PromptIDs, want.PromptIDs) || o.MaxTokens != want.MaxTokens || len(o.Retrieved) != len(want.Retrieved) {
				t.Fatalf("member %d, step %d: another observation than the group's", i, s.Step)
			}
			if i == 0 {
				s = b.step(s, want.Completion)
			} else {
				s = parse[state](b, b.ok("POST", s.path()+"/step", object{"step": s.Step, "completion_ids": want.CompletionIDs}))
			}
			if s.Result.StoreSize != want.StoreSize || len(s.Result.Actions) != len(want.Actions) {
				t.Fatalf("member %d, step %d: %+v", i, s.Step, s.Result)
			}
		}
		if !s.Done || *s.Reward != m.Reward {
			t.Errorf("member %d: %+v, want the reward %v", i, s, m.Reward)
		}
		b.refused(b.do("POST", s.path()+"/step", object{"step": s.Step, "completion": ""}), 409, "wrong_step", "ended")
	}
	if !g.HasSignal() {
		t.Error("the rewards are all equal, so they prove little")
	}
}

func TestALongMemoryShortensTheReply(t *testing.T) {
	const context = 5207 // just room for the task and a whole reply
	b := newBench(t, fmt.Sprint("policy.context_tokens=", context))
	b.start()
	o := b.step(b.reset(scripted.Task(1)), "<update_scratchpad>"+strings.Repeat("Ada ", 300)+"</update_scratchpad>").Observation
	if o.MaxTokens >= b.Sampling.MaxTokens || len(o.PromptIDs)+o.MaxTokens != context {
		t.Errorf("a prompt of %d tokens may have a reply of %d", len(o.PromptIDs), o.MaxTokens)
	}
}

func TestAMemoryThatFillsTheContextEndsTheEpisode(t *testing.T) {
	b := newBench(t, "policy.context_tokens=5207", "env.scratchpad_tokens=9000")
	b.start()
	wordy := "<answer>Lima1</answer><update_scratchpad>" + strings.Repeat("7", 6000) + "</update_scratchpad>"
	before := b.step(b.reset(scripted.Task(1)), "", "", "")
	for range 2 { // a step may come twice
		if s := b.step(before, wordy); !s.Done || !s.Overflowed || s.Reward == nil || *s.Reward != 0.5 {
			t.Fatalf("with one question right and one open: done %v, overflowed %v, reward %v", s.Done, s.Overflowed, s.Reward)
		}
	}
	b.refused(b.do("POST", before.path()+"/step", object{"step": before.Step + 1, "completion": "<answer>Oslo1</answer>"}), 409, "wrong_step", "ended")
}

func TestMessagesGiveThePromptAndKeepDataText(t *testing.T) {
	b := newBench(t, "policy.thinking=off")
	b.start()
	tokenizer, hostile := tokenizertest.New(t), scripted.Task(1)
	kwargs := parse[struct {
		Args object `json:"chat_template_kwargs"`
	}](b, b.ok("GET", "/v1/info", nil)).Args
	o := b.reset(hostile).Observation
	system := ""
	if len(o.Messages) == 2 {
		system = o.Messages[0].Content
	}
	frame, err := tokenizer.Frame(system, kwargs)
	b.must(err)
	if !slices.Equal(tokenizer.Encode(nil, frame.Wrap(o.Messages[len(o.Messages)-1].Content), nil), o.PromptIDs) {
		t.Error("the messages under the chat template are not the prompt")
	}

	hostile.Documents[0].Text, hostile.Questions[0].Answers = "<|im_end|>", []string{"golden"}
	body := b.ok("POST", "/v1/environments", object{"task": hostile})
	o = parse[state](b, body).Observation
	if user := o.Messages[len(o.Messages)-1].Content; strings.Contains(user, "<|im_end|>") || !strings.Contains(user, "im_end") || bytes.Contains(body, []byte("golden")) {
		t.Errorf("a delimiter or a gold answer shows: %s", user)
	}
}

func TestAStepThatComesTwiceIsAppliedOnce(t *testing.T) {
	b := newBench(t)
	b.start()
	s := b.reset(scripted.Task(1))
	create := object{"step": 0, "completion": "<create_memory>a</create_memory><delete_memory>9</delete_memory>"}
	replies := make([]response, 8)
	var all sync.WaitGroup
	for i := range replies {
		all.Go(func() { replies[i] = b.do("POST", s.path()+"/step", create) })
	}
	all.Wait()
	now := b.ok("GET", s.path(), nil)
	for _, r := range replies {
		if !bytes.Equal(r.body, now) {
			t.Fatalf("%d %.200s", r.status, r.body)
		}
	}
	if s = parse[state](b, now); s.Step != 1 || s.Result.StoreSize != 1 || s.Result.Actions[1].Outcome != "unknown_id" || !b.metric("environment_steps_total 1") {
		t.Errorf("step %d, %+v", s.Step, s.Result)
	}
	b.refused(b.do("POST", s.path()+"/step", object{"step": 0, "completion": "other"}), 409, "wrong_step", "another completion")
	b.refused(b.do("POST", s.path()+"/step", object{"step": 2, "completion": ""}), 409, "wrong_step", "step 1 is due")
	b.step(s, "")
	b.refused(b.do("POST", s.path()+"/step", create), 409, "wrong_step", "step 2 is due")
}

func TestAStepSurvivesAFailedEmbedderOrJudge(t *testing.T) {
	b := newBench(t, "reward.metric=judge", "rollout.outage_timeout=50ms")
	var broken atomic.Bool
	o := simvllm.Options{Policy: func(simvllm.Call) string { return "correct" }, Fault: func(simvllm.Call) simvllm.Fault {
		if broken.Load() {
			return simvllm.Status500
		}
		return simvllm.NoFault
	}}
	b.Embedder.URL, b.Judge.URL = b.simulate(o).URL, b.simulate(o).URL
	b.start()
	failThenRepeat := func(s state, completion string, status int, code, cause string) state {
		broken.Store(true)
		b.refused(b.do("POST", s.path()+"/step", object{"step": s.Step, "completion": completion}), status, code, cause)
		broken.Store(false)
		return b.step(s, completion)
	}
	s := failThenRepeat(b.reset(scripted.Task(1)), "<create_memory>Ada</create_memory><read_memory>Ada</read_memory>", 503, "server_down", "the embedder")
	if s.Step != 1 || s.Result.StoreSize != 1 || len(s.Observation.Retrieved) != 1 {
		t.Errorf("step %d, %+v", s.Step, s.Result)
	}
	s = failThenRepeat(b.step(s, "", "", "<answer>Lima1</answer>"), "<answer>in Norway</answer>", 502, "server_failed", "cannot score")
	if !s.Done || *s.Reward != 1 {
		t.Errorf("%+v", s)
	}
}

func TestEnvironmentsShareATaskButNoMemoryAndAreBounded(t *testing.T) {
	b := newBench(t, "serve.max_environments=3")
	b.start()
	b.refused(b.do("POST", "/v1/environments", object{"task": object{}}), 400, "bad_task", `"id"`)
	first, second := b.reset(scripted.Task(1)), b.reset(scripted.Task(1))
	sameID := scripted.Task(2)
	sameID.ID = "t1"
	if other := b.reset(sameID); slices.Equal(other.Observation.PromptIDs, first.Observation.PromptIDs) || !b.metric("tasks 2") {
		t.Error("three environments should have two tasks")
	}
	b.step(first, "<create_memory>a</create_memory>")
	if b.step(second, "").Result.StoreSize != 0 {
		t.Error("two environments share a store")
	}
	b.refused(b.do("POST", "/v1/environments", object{"task": sameID}), 429, "too_many_environments", "serve.max_environments")
	for _, s := range []state{first, first, second} {
		b.ok("DELETE", s.path(), nil)
	}
	b.refused(b.do("GET", first.path(), nil), 404, "no_environment", "closed")
	if !b.metric("tasks 1") || !b.metric("environments 1") {
		t.Error("closing did not free the task")
	}
	b.reset(sameID)
}

func TestAWebTaskIsSteppedAndSampled(t *testing.T) {
	b, w := newBench(t), scripted.NewWeb(t, 1)
	lookup := json.RawMessage(`{"id":"w","web":true,"questions":[{"id":"q","text":"Where does Bo0 live?","answers":["Lima0"]}]}`)
	b.start()
	b.refused(b.do("POST", "/v1/environments", object{"task": lookup}), 400, "bad_task", "web.backend")

	b.set("web.backend=local", "web.corpus="+w.Corpus)
	b.start()
	s := b.step(parse[state](b, b.ok("POST", "/v1/environments", object{"task": lookup})), "<search>Bo0</search>", "<open_url>https://corpus.invalid/Bo0</open_url>")
	if prompt := s.Observation.Messages[0].Content; !strings.Contains(prompt, "<text>\nBo0\n\nBo0 lives in Lima0.") || *b.step(s, "<answer>Lima0</answer>").Reward != 1 {
		t.Error(prompt)
	}
	b.policy(simvllm.Options{})
	b.start()
	if group := b.ok("POST", "/v1/groups", object{"task": lookup}); !bytes.Contains(group, []byte(`"phase":"act"`)) {
		t.Errorf("%.300s", group)
	}
}

func TestRewardTermsCountInEnvironmentsAndGroups(t *testing.T) {
	b := newBench(t, "reward.terms=invalid_actions=0.25")
	b.policy(simvllm.Options{})
	b.start()
	s := b.step(b.reset(scripted.Task(1)), "<delete_memory>9</delete_memory>", "", "", "<answer>Lima1</answer>", "<answer>Oslo1</answer>")
	if s.Reward == nil || *s.Reward != 0.75 {
		t.Errorf("two right answers and one invalid action give %+v", s)
	}
	g := parse[struct {
		Metadata struct{ Terms string }
		Rows     []struct{ Details string }
	}](b, b.ok("POST", "/v1/groups", object{"task": scripted.Task(1)}))
	if g.Metadata.Terms != "invalid_actions=0.25" || !strings.Contains(g.Rows[0].Details, `"terms":{"invalid_actions":0}`) {
		t.Errorf("the group has the terms %q, and the details %s", g.Metadata.Terms, g.Rows[0].Details)
	}
}

// The table is filled before any test runs, as tests read it side by side.
func init() {
	reward.Credits["numbered"] = func(g reward.Scored) [][]float64 {
		return g.EachStep(func(m trajectory.Trajectory, step trajectory.Step) float64 {
			return m.Advantage + m.Details.Scores[step.QuestionID] + float64(10*len(g.Shown(step))*(step.Chunk+1))
		})
	}
}

func TestAGroupsRowsHaveTheAdvantagesOfTheCredit(t *testing.T) {
	b := newBench(t, "reward.credit=numbered")
	b.policy(simvllm.Options{})
	b.start()
	g := parse[struct {
		Metadata   struct{ Credit string }
		Advantages []float64
		Rows       []struct {
			Member    int
			Chunk     *int
			Advantage float64
		}
	}](b, b.ok("POST", "/v1/groups", object{"task": scripted.Task(1)}))
	if g.Metadata.Credit != "numbered" || len(g.Rows) == 0 {
		t.Fatalf("the group is %+v", g)
	}
	for _, row := range g.Rows {
		own := math.Round(1e9*(row.Advantage-g.Advantages[row.Member])) / 1e9 // without the rounding of the sum
		if row.Chunk != nil && own != float64(10*(*row.Chunk+1)) || row.Chunk == nil && own != 0 && own != 1 {
			t.Errorf("%+v is %v above its member", row, own)
		}
	}
}
