package reward_test

import (
	"context"
	"fmt"
	"log"

	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

func Example() {
	t := task.Task{ID: "t1", Questions: []task.Question{
		{ID: "q1", Text: "Where does Ada live?", Answers: []string{"Lima"}},
		{ID: "q2", Text: "What does Ben play?", Answers: []string{"cello", "violoncello"}},
	}}
	var rewards []float64
	for _, member := range []map[string]string{
		{"q1": "lima.", "q2": "the cello"},
		{"q1": "Lima", "q2": "Lima"},
		{},
	} {
		r, err := reward.Scorer{}.Score(context.Background(), t, member)
		if err != nil {
			log.Fatal(err)
		}
		rewards = append(rewards, r)
	}
	advantages, err := reward.Advantages(rewards, reward.BaselineMean)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(rewards, advantages)
	// Output: [1 0.5 0] [0.5 0 -0.5]
}

func ExampleTerm() {
	reward.Terms["entries"] = func(f reward.Finished) float64 { return -float64(len(f.Memory)) }

	m := trajectory.Trajectory{Details: &trajectory.Details{Score: 1, Memory: []trajectory.Entry{{ID: 1}, {ID: 2}}}}
	if err := (reward.Settings{Terms: "entries=0.125"}).AddTerms(task.Task{}, &m); err != nil {
		log.Fatal(err)
	}
	fmt.Println(m.Reward, m.Details.Terms)
	// Output: 0.75 map[entries:-0.25]
}

func ExampleCreditFunc() {
	reward.Credits["half_for_reading"] = func(g reward.Scored) [][]float64 {
		return g.EachStep(func(member trajectory.Trajectory, step trajectory.Step) float64 {
			if step.Phase == trajectory.PhaseRead {
				return member.Advantage / 2
			}
			return member.Advantage
		})
	}

	steps := []trajectory.Step{{Phase: trajectory.PhaseRead}, {Phase: trajectory.PhaseAnswer}}
	details := &trajectory.Details{Chunks: [][]int{{}}}
	g := trajectory.Group{Members: []trajectory.Trajectory{{Steps: steps, Details: details, Reward: 1}, {Steps: steps, Details: details}}}
	if err := (reward.Settings{Credit: "half_for_reading"}).SetAdvantages(task.Task{}, g); err != nil {
		log.Fatal(err)
	}
	fmt.Println(g.Members[0].StepAdvantages, g.Members[1].StepAdvantages)
	// Output: [0.25 0.5] [-0.25 -0.5]
}
