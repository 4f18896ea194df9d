package trainer_bridge_test

import (
	"bytes"
	"testing"

	"github.com/memroll/memroll/trainer_bridge"
	"github.com/memroll/memroll/trajectory"
)

func TestALogprobThatRoundingLiftedIsStoredAsItCame(t *testing.T) {
	for logprob, taken := range map[float32]bool{5e-4: true, trainer_bridge.MaxLogprob: true, 2 * trainer_bridge.MaxLogprob: false} {
		member := trajectory.Trajectory{Steps: []trajectory.Step{{
			Phase: trajectory.PhaseAnswer, PromptIDs: []int32{1}, CompletionIDs: []int32{2}, Logprobs: []float32{logprob},
		}}}
		var file bytes.Buffer
		w, err := trainer_bridge.NewWriter(&file, trainer_bridge.Metadata{API: "tokens", LogprobMode: "raw"})
		if err != nil {
			t.Fatal(err)
		}
		err = w.Write(trajectory.Group{ID: "g", TaskID: "t", Members: []trajectory.Trajectory{member, member}})
		if (err == nil) != taken {
			t.Fatalf("logprob %v: %v", logprob, err)
		}
		if !taken {
			continue
		}
		if err := w.Close(); err != nil {
			t.Fatal(err)
		}
		r, err := trainer_bridge.NewReader(bytes.NewReader(file.Bytes()), int64(file.Len()))
		if err != nil {
			t.Fatal(err)
		}
		g, err := r.Group(0)
		if err != nil || g.Members[0].Steps[0].Logprobs[0] != logprob {
			t.Errorf("logprob %v came back as %+v, %v", logprob, g, err)
		}
	}
}
