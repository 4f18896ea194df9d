package main

import (
	"cmp"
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

// parse reads a prompt of the quickstart's templates, whose lines each begin with a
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
func reply(l lesson, prompt string, guesses []string, coins *rand.Rand) string {
	lines, id := parse(prompt)
	entry, notes := lines[id], lines["notes"]
	fact, asked := l.read(lines)
	var b strings.Builder
	act := func(op trajectory.Op, argument string) {
		tag := ops.Paper.Tag(op)
		b.WriteString("<" + tag + ">" + argument + "</" + tag + ">")
	}

	// A word follows a space here as in the prompt, so that it is the same token.
	if fact == "" {
		switch {
		case lines["tries"] != "0" && coins.Float64() < searchChance:
			act(trajectory.Read, " "+asked)
		case entry != "":
			act(l.answer, " "+word(entry, l.value))
		case notes != "":
			act(l.answer, " "+word(notes, l.value))
		default:
			act(l.answer, " "+guesses[coins.IntN(len(guesses))])
		}
		return b.String()
	}
	if coins.Float64() < actChance {
		act(trajectory.Create, " "+fact)
	}
	if coins.Float64() < actChance && id != "" {
		if coins.IntN(2) == 0 {
			act(trajectory.Update, id+": "+fact)
		} else {
			act(trajectory.Delete, id)
		}
	}
	if coins.Float64() < actChance {
		act(trajectory.Scratchpad, " "+fact)
	}
	if coins.Float64() < actChance {
		subject := word(fact, l.subject)
		act(trajectory.Read, " "+[]string{cmp.Or(asked, subject), subject}[coins.IntN(2)])
	}
	if l.moveOn != "" {
		act(trajectory.Act, " "+l.moveOn)
	}
	return b.String()
}

// word returns word number n of text, from 0 and without its punctuation, if there is one.
func word(text string, n int) string {
	if words := strings.Fields(text); n < len(words) {
		return strings.TrimRight(words[n], ".?")
	}
	return ""
}
