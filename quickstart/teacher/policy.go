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

// actions is a reply. Callers put a space before a word, as the prompt does, so that it is the same token.
type actions struct{ strings.Builder }

func (a *actions) add(op trajectory.Op, argument string) {
	tag := ops.Paper.Tag(op)
	a.WriteString("<" + tag + ">" + argument + "</" + tag + ">")
}

// reply writes well-formed actions and copies faithfully, but coins choose the
// actions: it never looks at whether a fact bears on the question.
func reply(l lesson, prompt string, guesses []string, coins *rand.Rand) string {
	lines, id := parse(prompt)
	entry, notes := lines[id], lines["notes"]
	fact, asked := l.read(lines)
	var b actions

	if fact == "" {
		switch {
		case lines["tries"] != "0" && coins.Float64() < searchChance:
			b.add(trajectory.Read, " "+asked)
		case entry != "":
			b.add(l.answer, " "+word(entry, l.value))
		case notes != "":
			b.add(l.answer, " "+word(notes, l.value))
		default:
			b.add(l.answer, " "+guesses[coins.IntN(len(guesses))])
		}
		return b.String()
	}
	if coins.Float64() < actChance {
		b.add(trajectory.Create, " "+fact)
	}
	if coins.Float64() < actChance && id != "" {
		if coins.IntN(2) == 0 {
			b.add(trajectory.Update, id+": "+fact)
		} else {
			b.add(trajectory.Delete, id)
		}
	}
	if coins.Float64() < actChance {
		b.add(trajectory.Scratchpad, " "+fact)
	}
	if coins.Float64() < actChance {
		subject := word(fact, l.subject)
		b.add(trajectory.Read, " "+[]string{cmp.Or(asked, subject), subject}[coins.IntN(2)])
	}
	if l.moveOn != "" {
		b.add(trajectory.Act, " "+l.moveOn)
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
