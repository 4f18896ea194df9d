package sample_test

import (
	"fmt"
	"math"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/app/audit"
	"github.com/memroll/memroll/internal/app/report/trace"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/runfolder/runtest"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/trajectory"
)

// These are added as a newcomer adds them: a function, and a line in a table.
func init() {
	reward.Terms["size"] = func(f reward.Finished) float64 {
		return -f.Score * float64(len(f.Memory)+len(f.Scratchpad))
	}
	reward.Terms["broken"] = func(reward.Finished) float64 { return math.NaN() }
	reward.Credits["evidence"] = func(g reward.Scored) [][]float64 {
		return g.EachStep(func(m trajectory.Trajectory, step trajectory.Step) float64 {
			for _, q := range g.Task.Questions {
				if slices.Contains(g.Shown(step), q.Evidence[0]) {
					return m.Details.Scores[q.ID]
				}
			}
			return m.Advantage
		})
	}
	reward.Credits["short"] = func(g reward.Scored) [][]float64 { return make([][]float64, len(g.Members)) }
}

// sloppy keeps a note, deletes what is not there for one seed in two, and gives
// half an answer for one in three.
func sloppy(c simvllm.Call) string {
	reply := scripted.Retriever(c)
	switch {
	case strings.HasPrefix(reply, "<create_memory>") && c.Seed%2 == 0:
		return reply + "<update_scratchpad>seen</update_scratchpad><delete_memory>99</delete_memory>"
	case strings.HasPrefix(reply, "<answer>") && c.Seed%3 == 0:
		return strings.Replace(reply, "</answer>", " Peru</answer>", 1)
	}
	return reply
}

// rescored returns the groups of a copy of the run that is scored by F1, and verified.
func (b *bench) rescored() []trajectory.Group {
	b.Helper()
	same, err := audit.Score(b.Context(), b.dir, audit.ScoreOptions{})
	if err != nil || same.ChangedRewards+same.ChangedAdvantages > 0 {
		b.Fatalf("scoring again by the run's own settings gives %+v, %v", same.Comparison, err)
	}
	out := filepath.Join(b.TempDir(), "f1")
	if s, err := audit.Score(b.Context(), b.dir, audit.ScoreOptions{Metric: reward.MetricF1, Out: out}); err != nil || s.ChangedAdvantages == 0 {
		b.Fatalf("F1 gives %+v, %v", s.Comparison, err)
	}
	if v, err := audit.Verify(b.Context(), out); err != nil || !v.OK {
		b.Fatalf("verify: %v %q", err, v.Problems)
	}
	return runtest.Groups(b.T, out)
}

func (b *bench) wantRefusedResume(setting, want string) {
	b.Helper()
	b.set(setting)
	if _, err := b.try(b.Context()); !fault.IsInput(err) || !strings.Contains(err.Error(), want) {
		b.Errorf("a resume with %s gives %v", setting, err)
	}
}

// wantProblem requires `grpo verify` to find fault with the run.
func (b *bench) wantProblem(want string) {
	b.Helper()
	if v, err := audit.Verify(b.Context(), b.dir); err != nil || !strings.Contains(fmt.Sprint(v.Problems), want) {
		b.Errorf("verify: %v %q, want %s", err, v.Problems, want)
	}
}

func TestRewardTermsAreAddedStoredAndComputedAgain(t *testing.T) {
	b := newBench(t, 3, "reward.terms=size=0.125, invalid_actions=0.5", "rollout.groups=2")
	b.policy(simvllm.Options{Policy: sloppy})
	b.run()
	b.set("rollout.groups=3", "reward.terms=invalid_actions=.50,size=0.125,broken=0") // the same weights
	s := b.run()

	check := func(groups []trajectory.Group, halfAnswer float64) (charged float64) {
		for _, g := range groups {
			for i, m := range g.Members {
				var score, invalid, note float64
				for _, step := range m.Steps {
					if strings.Contains(step.Completion, "99") {
						invalid, note = invalid+1, 4
					}
					if strings.HasSuffix(step.Prediction, "Peru") {
						score += halfAnswer / 2
					} else if step.Prediction != "" {
						score += 0.5
					}
				}
				want := score - 0.5*invalid - 0.125*score*(3+note)
				if math.Abs(m.Reward-want)+math.Abs(m.Score()-score)+math.Abs(m.Advantage-(want-g.MeanReward())) > 1e-9 {
					t.Errorf("%s, member %d: reward %v, advantage %v and %+v; want the reward %v", g.ID, i, m.Reward, m.Advantage, m.Details, want)
				}
				charged -= 0.5 * invalid / 12
			}
		}
		return charged
	}
	if charged := check(b.groups(), 0); charged == 0 || math.Abs(s.Terms["invalid_actions"]-charged) > 1e-9 {
		t.Errorf("the summary has the terms %v, and invalid actions cost %v", s.Terms, charged)
	}
	check(b.rescored(), 2.0/3)
	b.wantRefusedResume("reward.terms=size=0.125", `was "invalid_actions=0.5,size=0.125" and is now "size=0.125"`)

	size := reward.Terms["size"]
	defer func() { reward.Terms["size"] = size }()
	reward.Terms["size"] = func(reward.Finished) float64 { return 1 }
	b.wantProblem("but its score and steps give")
}

func TestACreditGivesEachStepItsOwnAdvantage(t *testing.T) {
	b := newBench(t, 3, "reward.credit=evidence", "rollout.groups=2")
	b.policy(simvllm.Options{Policy: sloppy})
	b.run()
	b.set("rollout.groups=3")
	b.run()

	check := func(groups []trajectory.Group, halfAnswer float64) {
		for _, g := range groups {
			for i, m := range g.Members {
				// The first two chunks show the evidence of the two questions.
				want := slices.Repeat([]float64{m.Reward - g.MeanReward()}, len(m.Steps))
				for q, id := range []string{"q0", "q1"} {
					want[q] = 1
					if strings.HasSuffix(m.Predictions()[id], "Peru") {
						want[q] = halfAnswer
					}
				}
				if !slices.EqualFunc(m.StepAdvantages, want, func(a, b float64) bool { return math.Abs(a-b) < 1e-9 }) {
					t.Errorf("%s, member %d: advantages %v, want %v", g.ID, i, m.StepAdvantages, want)
				}
			}
		}
	}
	check(b.groups(), 0)
	check(b.rescored(), 2.0/3)
	b.wantRefusedResume("reward.credit=outcome", `credit was "evidence"`)

	evidence := reward.Credits["evidence"]
	defer func() { reward.Credits["evidence"] = evidence }()
	reward.Credits["evidence"] = reward.Credits["outcome"]
	b.wantProblem("but the credit evidence gives")
	delete(reward.Credits, "evidence")
	if _, err := audit.Score(t.Context(), b.dir, audit.ScoreOptions{}); !fault.IsInput(err) {
		t.Errorf("a program without the credit scores the run: %v", err)
	}
}

func TestEqualRewardsHaveASignalIfTheCreditGivesOne(t *testing.T) {
	var got []int
	for _, credit := range []string{"outcome", "evidence"} {
		b := newBench(t, 1, "reward.credit="+credit)
		b.policy(simvllm.Options{Policy: scripted.Retriever})
		got = append(got, b.run().NoSignalGroups)
	}
	if !reflect.DeepEqual(got, []int{1, 0}) {
		t.Errorf("groups with no signal: %v", got)
	}
}

func TestAFaultyTermOrCreditEndsTheRun(t *testing.T) {
	for setting, want := range map[string]string{
		"reward.terms=broken=1": "the reward term broken gave NaN on task t0",
		"reward.credit=short":   "the credit short, on member 0 of task t0: it gave 0 advantages for 6 steps",
	} {
		b := newBench(t, 1, setting)
		b.policy(simvllm.Options{})
		if _, err := b.try(t.Context()); err == nil || !strings.Contains(err.Error(), want) || len(b.groups()) > 0 {
			t.Errorf("%s gives %v", setting, err)
		}
	}
}

func TestTheViewerShowsTermsAndEachStepsAdvantage(t *testing.T) {
	b := newBench(t, 1, "reward.credit=evidence", "reward.terms=size=0.25")
	b.policy(simvllm.Options{Policy: scripted.Retriever})
	b.run()
	run, err := trace.OpenRun(t.Context(), b.dir, nil)
	if err != nil {
		t.Fatal(err)
	}
	g, err := run.Find(t.Context(), "0")
	if err != nil {
		t.Fatal(err)
	}
	m := g.Members[0]
	if m.Result != "reward 0.25 (score 1.00, size -0.75), advantage +0.00" {
		t.Errorf("the result is %q", m.Result)
	}
	for i, want := range []string{"advantage +1.00", "advantage +1.00", "advantage +0.00"} {
		if !strings.HasSuffix(m.Steps[i].Facts, want) {
			t.Errorf("step %d shows %q, want %s", i, m.Steps[i].Facts, want)
		}
	}
}
