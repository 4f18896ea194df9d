package sample_test

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/rollout"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv/simtest"
	"github.com/memroll/memroll/trajectory"
)

func TestAPolicyThatAnswersOnlyFromRetrievalNeedsCreateAndRead(t *testing.T) {
	t.Parallel()
	for drop, want := range map[string]float64{"": 1, "create": 0, "read": 0, "store": 0, "scratchpad": 1} {
		t.Run("drop="+drop, func(t *testing.T) {
			b := newBench(t, 1, builtIn, "env.drop="+drop)
			b.policy(simvllm.Options{Policy: scripted.Retriever})
			if s := b.run(); s.Reward != want || s.Trajectories != 4 || s.Questions != 8 {
				t.Errorf("reward %v over %d trajectories and %d questions, want %v over 4 and 8", s.Reward, s.Trajectories, s.Questions, want)
			}
		})
	}
}

func TestRowsHoldWhatWasSentAndReceived(t *testing.T) {
	t.Parallel()
	b := newBench(t, 3, builtIn, "seed=7")
	var calls sync.Map
	b.policy(simvllm.Options{Policy: func(c simvllm.Call) string {
		if _, twice := calls.LoadOrStore(c.Seed, c); twice && isStep(c) {
			t.Errorf("seed %d was sent twice", c.Seed)
		}
		return scripted.Fallible(c)
	}})
	if s := b.run(); s.Batches != 2 || s.Steps != 3*4*6 || s.NoSignalGroups == s.Groups {
		t.Fatalf("summary %+v", s)
	}
	tok := tokenizertest.New(t)
	for _, g := range b.groups() {
		for i, m := range g.Members {
			right := 0.0
			for j, s := range m.Steps {
				sent, _ := calls.Load(rollout.Seed(7, g.Place, i, j))
				call, _ := sent.(simvllm.Call)
				if !slices.Equal(s.PromptIDs, call.PromptIDs) || s.Completion != scripted.Fallible(call) || !strings.HasPrefix(call.CacheSalt, "v0-") {
					t.Fatalf("step %+v, for the call %+v", s, call)
				}
				// The server's ids end with a stop token that its text lacks.
				if len(s.CompletionIDs) != tok.Count(s.Completion)+1 {
					t.Fatalf("the ids %v are not the server's", s.CompletionIDs)
				}
				if shared := tok.Decode(s.PromptIDs[:s.SharedPrefixLen]); s.Phase == trajectory.PhaseRead && !strings.Contains(shared, "</text>") {
					t.Fatalf("the shared prefix ends before the chunk does: %q", shared)
				}
				if s.Prediction != "" && s.Prediction != "nowhere" {
					right++
				}
			}
			if m.Reward != right/2 || m.Advantage != m.Reward-g.MeanReward() {
				t.Errorf("reward %v and advantage %v for %v right answers, group mean %v", m.Reward, m.Advantage, right, g.MeanReward())
			}
		}
	}
}

func TestOneRightAnswerGivenForEveryQuestionScoresOnce(t *testing.T) {
	t.Parallel()
	b := newBench(t, 1)
	b.policy(simvllm.Options{Policy: func(simvllm.Call) string { return "<answer>Lima0</answer><answer>Oslo0</answer>" }})
	if s := b.run(); s.Reward != 0.5 || s.DuplicateTrajectories != 3 {
		t.Errorf("reward %v with %d duplicates, want 0.5 with 3", s.Reward, s.DuplicateTrajectories)
	}
}

// The first step of the run's first trajectory is answered only once the last
// task has been reached, which any barrier would prevent for ever.
func TestNothingWaitsForASlowMemberAndBatchesKeepTaskOrder(t *testing.T) {
	t.Parallel()
	b := newBench(t, 7, "policy.concurrency=6")
	reached := make(chan struct{})
	reach := sync.OnceFunc(func() { close(reached) })
	sim := b.policy(simvllm.Options{Policy: func(c simvllm.Call) string {
		if strings.Contains(c.Prompt, "# Question\nWhere does Bo6") {
			reach()
		}
		if c.Seed == rollout.Seed(b.Seed, 0, 0, 0) {
			<-reached
		}
		return scripted.Fallible(c)
	}})
	if s := b.run(); s.Batches != 4 {
		t.Errorf("%d batches, want three and a short one", s.Batches)
	}
	if !reflect.DeepEqual(b.groups(), undisturbed(t, 7)) {
		t.Errorf("the groups depend on timing: %s", b.taskIDs())
	}
	if peak := sim.PeakInFlight(); peak > 6 {
		t.Errorf("%d requests were in flight", peak)
	}
}

func TestMoreGroupsThanTasksTakeEachTaskOncePerPass(t *testing.T) {
	t.Parallel()
	b := newBench(t, 3, "rollout.groups=2")
	sim := b.policy(simvllm.Options{})
	b.run()
	b.set("rollout.groups=6")
	before := sim.Requests("/v1/completions")
	b.run()
	ids := strings.Fields(b.taskIDs())
	if slices.Sort(ids[3:]); strings.Join(ids, " ") != "t0 t1 t2 t0 t1 t2" {
		t.Errorf("tasks %s", b.taskIDs())
	}
	// Each start has the same probes.
	if calls := sim.Requests("/v1/completions") - before; calls != before+2*4*6 {
		t.Errorf("%d calls for 2 groups, then %d for 4 more", before, calls)
	}
}

func TestAGroupStaysOnOneReplicaAndBothAreUsed(t *testing.T) {
	simtest.Simulated(t, func(t *testing.T) {
		b := newBench(t, 8)
		for range 2 {
			var steps [8]atomic.Int32
			b.policy(simvllm.Options{Latency: func(simvllm.Call) time.Duration { return 5 * time.Millisecond }, Policy: func(c simvllm.Call) string {
				for n := range steps {
					if strings.Contains(c.Prompt, fmt.Sprintf("%d live?", n)) {
						steps[n].Add(1)
					}
				}
				return scripted.Fallible(c)
			}})
			defer func() {
				total := int32(0)
				for n := range steps {
					if total += steps[n].Load(); steps[n].Load()%24 != 0 {
						t.Errorf("a replica served %d of the 24 steps of task %d", steps[n].Load(), n)
					}
				}
				if total == 0 {
					t.Error("a replica was not used")
				}
			}()
		}
		b.run()
	})
}

func TestEmbeddingsAreSharedAcrossTrajectories(t *testing.T) {
	t.Parallel()
	b := newBench(t, 2, "rollout.group_size=16")
	b.policy(simvllm.Options{Policy: scripted.Retriever})
	embedder, url := b.serve(simvllm.Options{Model: "vectors"})
	b.Embedder.URL = url
	// Three facts and a query for each task, and the start-up's probe.
	if s := b.run(); s.Reward != 1 || s.Embedder != "vectors" || embedder.Stats().EmbeddedTexts > 2*4+4 {
		t.Errorf("reward %v with %s, which embedded %d texts", s.Reward, s.Embedder, embedder.Stats().EmbeddedTexts)
	}
	if strings.Contains(b.stderr.String(), "lexical") {
		t.Error(&b.stderr)
	}
}

func TestTheChatAPIPlaysTheSameEpisodes(t *testing.T) {
	t.Parallel()
	b := newBench(t, 2, "policy.api=chat")
	sim := b.policy(simvllm.Options{})
	b.run()
	want := undisturbed(t, 2)
	for i, g := range b.groups() {
		for j, m := range g.Members {
			if w := want[i].Members[j]; m.Reward != w.Reward || !slices.Equal(m.Steps[4].PromptIDs, w.Steps[4].PromptIDs) || len(m.Steps[4].Logprobs) > 0 {
				t.Errorf("got %+v, want the prompts and reward of %+v", m, w)
			}
		}
	}
	if n := sim.Requests("/v1/completions"); n > 0 {
		t.Errorf("%d token-level calls", n)
	}
}

func TestNoSecretReachesTheFolderOrTheLog(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", "hunter2")
	b := newBench(t, 1)
	b.policy(simvllm.Options{APIKey: "hunter2"})
	_, url := b.serve(simvllm.Options{})
	b.Embedder.URL = strings.Replace(url, "//", "//user:hunter2@", 1)
	b.run()
	files, _ := filepath.Glob(filepath.Join(b.dir, "*.*"))
	for _, file := range files {
		if text, _ := os.ReadFile(file); strings.Contains(string(text)+b.stderr.String(), "hunter2") {
			t.Errorf("the key is in %s or the log", file)
		}
	}
	if len(files) < 4 {
		t.Errorf("only %q were written", files)
	}
}
