package main

import (
	"math/rand/v2"
	"strings"

	"github.com/memroll/memroll/trajectory"
)

// replyToChanges teaches the task changes, whose chunks are "ada lives in oslo",
// "about ada", "ada moved to lima" and "forget ada".
//
// It knows more than syntax: which chunks hold a fact, which call for an edit, which
// word to search for, and that an entry about somebody else is no answer. Fair coins
// decide the rest: whether to store, to search and to edit, and which edit. It edits
// the entry shown whomever that is about.
func replyToChanges(prompt string, coins *rand.Rand) string {
	lines, id := parse(prompt)
	heads := func() bool { return coins.IntN(2) == 0 }
	var reply actions

	if question, asked := lines["question"]; asked {
		name, entry := word(question, 2), lines[id]
		switch {
		case lines["tries"] != "0" && heads():
			reply.add(trajectory.Read, " "+name)
		case word(entry, 0) == name:
			reply.add(trajectory.Answer, " "+word(entry, 3))
		default:
			reply.add(trajectory.Answer, " unknown")
		}
		return reply.String()
	}

	chunk := lines["text"]
	hasCity := word(chunk, 3) != ""
	isEvent := word(chunk, 1) == "moved" || strings.HasPrefix(chunk, "forget ")
	name := word(chunk, 1)
	if hasCity {
		name = word(chunk, 0)
	}
	if hasCity && heads() {
		reply.add(trajectory.Create, " "+chunk)
	}
	if isEvent && id != "" && heads() {
		switch {
		case heads():
			reply.add(trajectory.Delete, id)
		case hasCity:
			reply.add(trajectory.Update, id+": "+chunk)
		}
	}
	if heads() {
		reply.add(trajectory.Read, " "+name)
	}
	return reply.String()
}
