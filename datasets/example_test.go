package datasets_test

import (
	"fmt"
	"log"

	"github.com/memroll/memroll/datasets"
)

func ExampleOpen() {
	set, err := datasets.Open("testdata/hotpot.json", datasets.Options{Seed: 42, Documents: 4, MaxQuestions: 1})
	if err != nil {
		log.Fatal(err)
	}
	defer set.Close()
	for i := range set.Len() {
		t, err := set.Task(i)
		if err != nil {
			fmt.Println(err)
			return
		}
		fmt.Println(len(t.Documents), t.Questions[0].Text, t.Questions[0].Answers)
	}
	// Unordered output:
	// 4 Which river passes the town where Ada Quill was born? [the Wend]
	// 4 When did Ben Oak's bakery open? [1987]
}
