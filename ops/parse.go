package ops

import (
	"strings"

	"github.com/memroll/memroll/trajectory"
)

const (
	thinkOpen  = "<think>"
	thinkClose = "</think>"
)

// Parse returns the actions in a completion, in the order written, in linear
// time. A malformed action has that outcome; the others have none yet.
// thinking says that the prompt has already opened a think block.
//
//   - Nothing inside a think block is an action, even if the block is never
//     closed. A </think> without its opening tag ends a block that began with
//     the completion.
//   - An argument runs to the first closing tag of its own name, and is only text.
//   - An opening tag that is never closed is malformed, and parsing goes on after it.
//   - Tags may be in any letter case. Unknown tags are text.
func Parse(completion string, d Dialect, thinking bool) []trajectory.Action {
	return parse(completion, d.tags()[:opCount-webOpCount], thinking)
}

// ParseWeb is [Parse] for a web task, in which <search> and <open_url> are
// actions too.
func ParseWeb(completion string, d Dialect, thinking bool) []trajectory.Action {
	return parse(completion, d.tags()[:], thinking)
}

func parse(completion string, tags []tag, thinking bool) []trajectory.Action {
	p := parser{rest: completion, tags: tags}
	next := state(inText)
	if thinking {
		next = inThought
	}
	for next != nil {
		next = next(&p)
	}
	return p.actions
}

type parser struct {
	rest    string // not yet consumed
	tags    []tag
	actions []trajectory.Action

	opened  int  // the tag whose argument rest begins with
	thought bool // a think block has ended
	// closers has, for each tag, the length of the completion from its next
	// closing tag on, or -1 if there is none, so that a run of opening tags
	// does not search the rest once each.
	closers [opCount]int
}

// A state consumes some of the completion and returns the next state, or nil
// at the end.
type state func(*parser) state

func inText(p *parser) state {
	at := strings.IndexByte(p.rest, '<')
	if at < 0 {
		return nil
	}
	p.rest = p.rest[at:]
	switch {
	case p.take(thinkOpen):
		return inThought
	case p.take(thinkClose):
		p.actions, p.thought = nil, true
		return inText
	}
	for i, t := range p.tags {
		if p.take(t.open) {
			p.opened = i
			return inAction
		}
	}
	p.rest = p.rest[1:]
	return inText
}

func inThought(p *parser) state {
	end := indexTag(p.rest, thinkClose)
	if end < 0 {
		return nil
	}
	p.rest, p.thought = p.rest[end+len(thinkClose):], true
	return inText
}

func inAction(p *parser) state {
	t, end := p.tags[p.opened], p.closer()
	if end < 0 {
		p.actions = append(p.actions, trajectory.Action{Op: t.op, Outcome: trajectory.Malformed})
		return inText
	}
	argument := p.rest[:end]
	// In "…so I use <answer> tags.</think><answer>Lima</answer>" the first tag
	// was only mentioned, in a block whose opening tag we were not shown.
	if !p.thought {
		if at := indexTag(argument, thinkClose); at >= 0 && indexTag(argument[at:], t.open) >= 0 {
			p.rest = p.rest[at:]
			return inText
		}
	}
	// So it was in "…<answer> tags. <think>Is it <answer>Oslo</answer>?…".
	if at := indexTag(argument, thinkOpen); at >= 0 && indexTag(argument[at:], t.open) >= 0 {
		p.rest = p.rest[at:]
		return inText
	}
	// And in "…in <answer> tags: <answer>Lima</answer>". Only an answer is read
	// so, since what is passed over here must not be able to act.
	for t.op == trajectory.Answer {
		at := indexTag(argument, t.open)
		if at < 0 {
			break
		}
		argument = argument[at+len(t.open):]
	}
	p.actions = append(p.actions, action(t.op, argument))
	p.rest = p.rest[end+len(t.close):]
	return inText
}

// closer returns the offset in rest of the opened tag's closing tag, or -1.
func (p *parser) closer() int {
	known := &p.closers[p.opened]
	if *known == 0 || *known > len(p.rest) {
		*known = -1
		if at := indexTag(p.rest, p.tags[p.opened].close); at >= 0 {
			*known = len(p.rest) - at
		}
	}
	if *known < 0 {
		return -1
	}
	return len(p.rest) - *known
}

func (p *parser) take(tag string) (ok bool) {
	p.rest, ok = cutFold(p.rest, tag)
	return ok
}

// cutFold is strings.CutPrefix for a lower-case ASCII prefix in any case.
func cutFold(s, prefix string) (string, bool) {
	if len(s) < len(prefix) || !strings.EqualFold(s[:len(prefix)], prefix) {
		return s, false
	}
	return s[len(prefix):], true
}

// indexTag returns the offset of the first tag in s, in any case, or -1.
func indexTag(s, tag string) int {
	for from := 0; ; from++ {
		at := strings.IndexByte(s[from:], '<')
		if at < 0 {
			return -1
		}
		from += at
		if _, ok := cutFold(s[from:], tag); ok {
			return from
		}
	}
}
