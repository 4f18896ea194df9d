package reward_test

import (
	"strings"
	"testing"

	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/trajectory"
)

func TestMemoryCostsTheSameWhereverItIsKept(t *testing.T) {
	type step = []trajectory.Action
	write := func(op trajectory.Op, id, characters int) trajectory.Action {
		return trajectory.Action{Op: op, ID: id, Text: strings.Repeat("é", characters), Outcome: trajectory.Applied}
	}
	refused := write(trajectory.Create, 0, 900)
	refused.Outcome = trajectory.Full
	for name, steps := range map[string][]step{
		"one entry":          {{write(trajectory.Create, 1, 500), refused, write(trajectory.Answer, 0, 9)}},
		"two entries":        {{write(trajectory.Create, 1, 200)}, {write(trajectory.Create, 2, 300)}},
		"the note and query": {{write(trajectory.Scratchpad, 0, 400)}, {write(trajectory.Scratchpad, 0, 400), write(trajectory.Read, 0, 100)}},
		"an update":          {{write(trajectory.Create, 1, 300)}, {write(trajectory.Update, 1, 500)}},
		"a replaced entry":   {{write(trajectory.Create, 1, 500)}, {write(trajectory.Create, 2, 500), write(trajectory.Delete, 1, 3)}},
		"emptied at the end": {{write(trajectory.Create, 1, 500)}, {write(trajectory.Delete, 1, 0)}},
	} {
		var f reward.Finished
		for _, actions := range steps {
			f.Steps = append(f.Steps, trajectory.Step{Actions: actions, CompletionIDs: make([]int32, 250/len(steps))})
		}
		if size, tokens := reward.Terms["memory_size"](f), reward.Terms["tokens"](f); size != -0.5 || tokens != -0.25 {
			t.Errorf("%s: memory_size is %v and tokens %v", name, size, tokens)
		}
	}
}
