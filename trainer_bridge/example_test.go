package trainer_bridge_test

import (
	"bytes"
	"fmt"
	"log"

	"github.com/memroll/memroll/trainer_bridge"
	"github.com/memroll/memroll/trajectory"
)

func Example() {
	member := func(token int32, reward, advantage float64) trajectory.Trajectory {
		return trajectory.Trajectory{Reward: reward, Advantage: advantage, Steps: []trajectory.Step{{
			Phase: trajectory.PhaseAnswer, PromptIDs: []int32{1, 2}, CompletionIDs: []int32{token}, Logprobs: []float32{-0.7},
		}}}
	}
	group := trajectory.Group{ID: "g0", TaskID: "t0", Members: []trajectory.Trajectory{member(3, 1, 0.5), member(4, 0, -0.5)}}

	var file bytes.Buffer
	w, err := trainer_bridge.NewWriter(&file, trainer_bridge.Metadata{Model: "tiny", API: "tokens", LogprobMode: "raw"})
	if err != nil {
		log.Fatal(err)
	}
	if err := w.Write(group); err != nil {
		log.Fatal(err)
	}
	group.Members[1].Steps[0].Logprobs = nil
	fmt.Println(w.Write(group))
	if err := w.Close(); err != nil {
		log.Fatal(err)
	}

	r, err := trainer_bridge.NewReader(bytes.NewReader(file.Bytes()), int64(file.Len()))
	if err != nil {
		log.Fatal(err)
	}
	for i := range r.Len() {
		g, err := r.Group(i)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(r.Metadata().Model, g.ID, g.MeanReward())
	}
	// Output:
	// group "g0", member 1, step 0: 1 completion ids but 0 logprobs
	// tiny g0 0.5
}
