package ops

import (
	"strconv"
	"strings"

	"github.com/memroll/memroll/internal/platform/latex"
	"github.com/memroll/memroll/internal/platform/thinking"
	"github.com/memroll/memroll/trajectory"
)

// action reads the argument of one pair of tags. A malformed action keeps the
// whole argument as its text.
func action(op trajectory.Op, argument string) trajectory.Action {
	argument = strings.TrimSpace(argument)
	a, ok := trajectory.Action{Op: op, Text: argument}, argument != ""
	switch op {
	case trajectory.Scratchpad:
		ok = true // an empty note clears the pad
	case trajectory.Update:
		var rest string
		var colon bool
		a.ID, rest, ok = cutID(argument)
		rest, colon = strings.CutPrefix(rest, ":")
		if !colon {
			rest, colon = strings.CutPrefix(rest, "：")
		}
		a.Text = strings.TrimSpace(rest)
		ok = ok && colon && a.Text != ""
	case trajectory.Delete:
		a.ID, a.Text, ok = cutID(argument)
		ok = ok && a.Text == ""
	case trajectory.Answer:
		a.Text, ok = latex.Answer(argument)
		ok = ok && a.Text != ""
	case trajectory.OpenURL:
		_, _, ok = Target(argument)
	}
	if !ok {
		return trajectory.Action{Op: op, Text: argument, Outcome: trajectory.Malformed}
	}
	return a
}

// Target reads the argument of an open_url action: an http or https URL, the
// number of a part from 1, or the one and then the other. With no URL the part
// is of the page that is open.
func Target(argument string) (url string, part int, ok bool) {
	url, part = argument, 1
	last := strings.LastIndexAny(argument, " \t\n") + 1
	if n, err := strconv.Atoi(argument[last:]); err == nil {
		url, part = strings.TrimSpace(argument[:last]), n
	}
	_, plain := cutFold(url, "http://")
	_, secure := cutFold(url, "https://")
	return url, part, argument != "" && part > 0 && (url == "" || plain || secure)
}

// cutID reads "3", "Memory 3" or "ID 3" from the start of s. A number too large for
// any entry becomes 0, which names none.
func cutID(s string) (id int, rest string, ok bool) {
	s, _ = cutFold(s, "memory")
	s = strings.TrimSpace(s)
	if number, labelled := cutFold(s, "id"); labelled {
		s = strings.TrimLeft(number, ": ")
	}
	rest = strings.TrimLeft(s, "0123456789")
	if len(rest) == len(s) {
		return 0, s, false
	}
	if n, err := strconv.ParseInt(s[:len(s)-len(rest)], 10, 32); err == nil {
		id = int(n)
	}
	return id, strings.TrimSpace(rest), true
}

// UntaggedAnswer returns the answer of a reply that has no tags: what it says
// after any thinking, read as the argument of an answer is. opened says that the
// prompt has already opened a think block.
func UntaggedAnswer(reply string, opened bool) string {
	answer, _ := latex.Answer(thinking.Strip(reply, opened))
	return answer
}
