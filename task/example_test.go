package task_test

import (
	"fmt"

	"github.com/memroll/memroll/task"
)

func ExampleTask_View() {
	t := task.Task{
		ID:        "t1",
		Documents: []task.Document{{ID: "d1", Title: "Ada", Text: "Ada moved to Lima."}},
		Questions: []task.Question{{ID: "q1", Text: "Where does Ada live?", Answers: []string{"Lima"}, Evidence: []string{"d1"}}},
	}
	v := t.View()
	fmt.Println(v.Passages[0].Text)
	fmt.Println(v.Questions)
	// Output:
	// Ada moved to Lima.
	// [Where does Ada live?]
}
