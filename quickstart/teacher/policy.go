package main

import (
	"math/rand/v2"
	"strings"

	"github.com/memroll/memroll/ops"
	"github.com/memroll/memroll/trajectory"
)

const (
	// actChance is the chance of each operation in a read step.
	actChance = 0.3
	// searchChance is the chance of a Read in place of an answer.
	searchChance = 0.5
)

// parse reads a prompt of quickstart/templates, whose lines each begin with a
// label. That of the retrieved entry is its number.
func parse(prompt string) (lines map[string]string, id string) {
	lines = map[string]string{}
	for line := range strings.Lines(prompt) {
		label, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		lines[label] = rest
		if id == "" && strings.Trim(label, "0123456789") == "" {
			id = label
		}
	}
	return lines, id
}

// reply writes well-formed actions and copies faithfully, but coins choose the
// actions: it never looks at whether a fact bears on the question.
func reply(prompt string, guesses []string, coins *rand.Rand) string {
	lines, id := parse(prompt)
	text, entry, notes := lines["text"], lines[id], lines["notes"]
	asked := word(lines["question"], 2) // where does NAME live
	var b strings.Builder
	act := func(op trajectory.Op, argument string) {
		tag := ops.Paper.Tag(op)
		b.WriteString("<" + tag + ">" + argument + "</" + tag + ">")
	}

	// A word follows a space here as in the prompt, so that it is the same token.
	if text == "" {
		switch {
		case lines["tries"] != "0" && coins.Float64() < searchChance:
			act(trajectory.Read, " "+asked)
		case entry != "":
			act(trajectory.Answer, " "+word(entry, 3)) // NAME lives in CITY
		case notes != "":
			act(trajectory.Answer, " "+word(notes, 3))
		default:
			act(trajectory.Answer, " "+guesses[coins.IntN(len(guesses))])
		}
		return b.String()
	}
	if coins.Float64() < actChance {
		act(trajectory.Create, " "+text)
	}
	if coins.Float64() < actChance && id != "" {
		if coins.IntN(2) == 0 {
			act(trajectory.Update, id+": "+text)
		} else {
			act(trajectory.Delete, id)
		}
	}
	if coins.Float64() < actChance {
		act(trajectory.Scratchpad, " "+text)
	}
	if coins.Float64() < actChance {
		act(trajectory.Read, " "+[]string{asked, word(text, 0)}[coins.IntN(2)])
	}
	return b.String()
}

// word returns word number n of text, from 0, if there is one.
func word(text string, n int) string {
	if words := strings.Fields(text); n < len(words) {
		return words[n]
	}
	return ""
}
