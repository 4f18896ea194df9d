package trajectory_test

import (
	"fmt"

	"github.com/memroll/memroll/trajectory"
)

func ExampleTrajectory_Predictions() {
	t := trajectory.Trajectory{Steps: []trajectory.Step{
		{Phase: trajectory.PhaseRead},
		{Phase: trajectory.PhaseAnswer, QuestionID: "q1", Prediction: "Lima"},
		{Phase: trajectory.PhaseAnswer, QuestionID: "q2"},
	}}
	fmt.Println(t.Predictions())
	// Output: map[q1:Lima]
}

func ExampleGroup() {
	g := trajectory.Group{Members: []trajectory.Trajectory{{Reward: 1, Advantage: 0.5}, {Reward: 0, Advantage: -0.5}}}
	fmt.Println(g.MeanReward(), g.HasSignal())
	// Output: 0.5 true
}
