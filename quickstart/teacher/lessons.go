package main

import (
	"strings"

	"github.com/memroll/memroll/trajectory"
)

// A lesson is all that the teacher knows of a task: how its sentences are built.
type lesson struct {
	// read returns the fact that a prompt shows, and whom or what it asks about. Either may be empty.
	read func(lines map[string]string) (fact, asked string)
	// subject and value are the places of two words in a fact: the one to search for, and the answer.
	subject, value int
	// answer is the operation that gives an answer, and moveOn the move that follows a fact, if any.
	answer trajectory.Op
	moveOn string
	// answers returns the words of a task that can be answers.
	answers func(taskLine) []string
}

// taskLine has the fields of every lesson's tasks that hold answers.
type taskLine struct {
	Questions []struct{ Answers []string }
	Hidden    []string
}

// lessons are named as the quickstart's tasks are.
var lessons = map[string]lesson{
	// "ada lives in lima", "where does ada live"
	"facts": {
		read: func(lines map[string]string) (string, string) {
			return lines["text"], word(lines["question"], 2)
		},
		subject: 0,
		value:   3,
		answer:  trajectory.Answer,
		answers: func(t taskLine) (all []string) {
			for _, q := range t.Questions {
				all = append(all, q.Answers...)
			}
			return all
		},
	},
	// "The key goes under cup 2.", "What is under cup 2?"
	"game": {
		read: func(lines map[string]string) (string, string) {
			if strings.HasSuffix(lines["text"], "?") {
				return "", word(lines["text"], 4)
			}
			return lines["text"], ""
		},
		subject: 5,
		value:   1,
		answer:  trajectory.Act,
		moveOn:  "next",
		answers: func(t taskLine) []string { return t.Hidden },
	},
}
