package ops

import (
	"strings"

	"github.com/memroll/memroll/internal/platform/thinking"
	"github.com/memroll/memroll/trajectory"
)

// Parse returns the actions in a completion, in the order written, in linear
// time. A malformed action has that outcome; the others have none yet.
// opened says that the prompt has already opened a think block, and moves are
// the operations that the environment adds, such as [trajectory.WebOps].
//
//   - Nothing inside a think block is an action, even if the block is never
//     closed. A </think> without its opening tag ends a block that began with
//     the completion. Other models' marks, such as [THINK], count alike.
//   - An argument runs to the first closing tag of its own name, and is only text.
//   - An opening tag that is never closed is malformed, and parsing goes on after it.
//   - A tag with attributes, or one that closes itself, is malformed.
//   - Tags may be in any letter case. Unknown tags are text.
func Parse(completion string, d Dialect, opened bool, moves ...trajectory.Op) []trajectory.Action {
	p := parser{rest: completion, tags: d.tags()}
	for _, op := range moves {
		p.tags = append(p.tags, newTag(op, d.Tag(op)))
	}
	p.closers = make([]int, len(p.tags))
	next := state(inText)
	if opened {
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

	opened  int            // the tag whose argument rest begins with
	form    form           // how that tag was written
	block   thinking.Block // the think block that rest begins in
	thought bool           // a think block has ended
	// closers has, for each tag, the length of the completion from its next
	// closing tag on, or -1 if there is none, so that a run of opening tags
	// does not search the rest once each.
	closers []int
}

// A state consumes some of the completion and returns the next state, or nil
// at the end.
type state func(*parser) state

func inText(p *parser) state {
	for ; p.rest != ""; p.rest = p.rest[1:] {
		if m, ok := thinking.At(p.rest, 0); ok {
			p.rest, p.block = p.rest[m.End:], m.Block
			if m.Opens {
				return inThought
			}
			p.actions, p.thought = nil, true
			return inText
		}
		for i := 0; p.rest[0] == '<' && i < len(p.tags); i++ {
			p.rest, p.form = p.tags[i].cutOpening(p.rest)
			if p.form != notATag {
				p.opened = i
				return inAction
			}
		}
	}
	return nil
}

func inThought(p *parser) state {
	_, p.rest, p.thought = p.block.Cut(p.rest)
	return inText
}

func inAction(p *parser) state {
	t, end := p.tags[p.opened], p.closer()
	if end < 0 || p.form == selfClosing {
		p.actions = append(p.actions, trajectory.Action{Op: t.op, Outcome: trajectory.Malformed})
		return inText
	}
	argument := p.rest[:end]
	// In "…so I use <answer> tags.</think><answer>Lima</answer>" the first tag
	// was only mentioned, in a block whose opening tag we were not shown. So it
	// was in "…<answer> tags. <think>Is it <answer>Oslo</answer>?…".
	m, marked := thinking.Next(argument, 0)
	for marked && !m.Opens && p.thought {
		m, marked = thinking.Next(argument, m.End)
	}
	if marked {
		if _, f := t.afterOpening(argument[m.End:]); f != notATag {
			p.rest = p.rest[m.Start:]
			return inText
		}
	}
	// And in "…in <answer> tags: <answer>Lima</answer>". Only an answer is read
	// so, since what is passed over here must not be able to act.
	for t.op == trajectory.Answer {
		rest, f := t.afterOpening(argument)
		if f == notATag {
			break
		}
		argument, p.form = rest, f
	}
	a := trajectory.Action{Op: t.op, Text: strings.TrimSpace(argument), Outcome: trajectory.Malformed}
	if p.form == bare {
		a = action(t.op, argument)
	}
	p.actions, p.rest = append(p.actions, a), p.rest[end+len(t.close):]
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
