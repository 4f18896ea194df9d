package fleet_test

import (
	"slices"
	"testing"

	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/trajectory"
)

func TestAWorkerChargesForWithdrawnValues(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1, simvllm.Options{Policy: scripted.Forgetful})
	s.Tasks.Files, s.Env.ScratchpadTokens, s.Env.ChunkDocuments = []string{scripted.WithdrawingTasks(t)}, 64, 1
	s.Reward.Terms = "withdrawn=1"
	s.succeed(s.coordinator(), s.worker())
	groups := s.groups()
	for n, lapse := range scripted.Lapses {
		g := groups[slices.IndexFunc(groups, func(g trajectory.Group) bool { return g.TaskID == scripted.Task(n).ID })]
		if got := g.Members[0].Details.Terms[reward.TermWithdrawn]; (got < 0) != (lapse.Kept || lapse.Said) {
			t.Errorf("the term is %v for %+v", got, lapse)
		}
	}
}
