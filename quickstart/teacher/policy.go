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

// screen is a prompt of quickstart/templates, whose lines each begin with a label.
type screen struct {
	question, text, notes, tries string
	// entry is the retrieved one, and id its number.
	id, entry string
}

func parse(prompt string) (s screen) {
	for line := range strings.Lines(prompt) {
		switch label, rest, _ := strings.Cut(strings.TrimSpace(line), " "); {
		case label == "question":
			s.question = rest
		case label == "text":
			s.text = rest
		case label == "notes":
			s.notes = rest
		case label == "tries":
			s.tries = rest
		case s.id == "" && label != "" && strings.Trim(label, "0123456789") == "":
			s.id, s.entry = label, rest
		}
	}
	return s
}

// reply writes well-formed actions and copies faithfully, but coins choose the
// actions: it never looks at whether a fact bears on the question.
func reply(prompt string, guesses []string, coins *rand.Rand) string {
	s := parse(prompt)
	asked := word(s.question, 2) // where does NAME live
	var b strings.Builder
	act := func(op trajectory.Op, argument string) {
		tag := ops.Paper.Tag(op)
		b.WriteString("<" + tag + ">" + argument + "</" + tag + ">")
	}

	// A word follows a space here as in the prompt, so that it is the same token.
	if s.text == "" {
		switch {
		case s.tries != "0" && coins.Float64() < searchChance:
			act(trajectory.Read, " "+asked)
		case s.entry != "":
			act(trajectory.Answer, " "+word(s.entry, 3)) // NAME lives in CITY
		case s.notes != "":
			act(trajectory.Answer, " "+word(s.notes, 3))
		default:
			act(trajectory.Answer, " "+guesses[coins.IntN(len(guesses))])
		}
		return b.String()
	}
	if coins.Float64() < actChance {
		act(trajectory.Create, " "+s.text)
	}
	if coins.Float64() < actChance && s.id != "" {
		if coins.IntN(2) == 0 {
			act(trajectory.Update, s.id+": "+s.text)
		} else {
			act(trajectory.Delete, s.id)
		}
	}
	if coins.Float64() < actChance {
		act(trajectory.Scratchpad, " "+s.text)
	}
	if coins.Float64() < actChance {
		act(trajectory.Read, " "+[]string{asked, word(s.text, 0)}[coins.IntN(2)])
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
