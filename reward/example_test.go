package reward_test

import (
	"context"
	"fmt"
	"log"

	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/task"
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
