package sample_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/runfolder/runtest"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/reward"
)

func TestTheTermChargesForWithdrawnValuesThatAreKeptOrSaid(t *testing.T) {
	play := func(settings ...string) *bench {
		b := newBench(t, 1, append(settings, "env.scratchpad_tokens=64", "rollout.group_size=2", "rollout.groups_per_batch=9", "tasks.shuffle=false")...)
		b.Tasks.Files = append(b.Tasks.Files, scripted.WithdrawingTasks(t))
		b.policy(simvllm.Options{Policy: scripted.Forgetful})
		b.run()
		return b
	}
	want := map[string]float64{"1/t0": 0} // which has no label
	for n, lapse := range scripted.Lapses {
		id := "2/" + scripted.Task(n).ID
		want[id] = 0
		for _, charged := range []bool{lapse.Kept, lapse.Said} {
			if charged {
				want[id] -= 0.25
			}
		}
	}
	live := play("reward.terms=withdrawn=0.25").groups()
	for _, g := range live {
		m := g.Members[0]
		if charge, stored := m.Details.Terms["withdrawn"]; !stored || charge != want[g.TaskID] || m.Reward != m.Score()+charge {
			t.Errorf("task %s has the reward %v and %+v; want a term of %v", g.TaskID, m.Reward, m.Details, want[g.TaskID])
		}
	}
	again := runtest.Groups(t, play().mustScoreAgain("reward.terms=withdrawn=0.25"))
	if len(live) != len(want) || !slices.Equal(rewardsOf(again), rewardsOf(live)) {
		t.Errorf("a run without the term is scored again as %v, and with it gave %v", rewardsOf(again), rewardsOf(live))
	}
}

func TestTheTermIsRefusedOnTasksWithNoLabel(t *testing.T) {
	b := newBench(t, 2, "reward.terms=withdrawn=1")
	b.policy(simvllm.Options{})
	_, sampling := b.try(t.Context())
	b.set("reward.terms=")
	b.run()
	_, scoring := b.scoreAgain("reward.terms=withdrawn=1")
	for _, err := range []error{sampling, scoring} {
		if !fault.IsInput(err) || !errors.Is(err, reward.ErrNoWithdrawn) {
			t.Errorf("got %v", err)
		}
	}
}
