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
	tags := make([]tag, 0, 8)
	for _, op := range append(trajectory.Ops(), moves...) {
		tags = append(tags, tag{op: op, name: d.Tag(op)})
	}
	p := parser{rest: completion}
	if opened {
		_, p.rest, p.thought = thinking.Block{}.Cut(p.rest)
	}
	for p.rest != "" {
		m, marked := thinking.At(p.rest, 0)
		switch {
		case marked && m.Opens:
			_, p.rest, p.thought = m.Cut(p.rest[m.End:])
		case marked:
			p = parser{rest: p.rest[m.End:], thought: true}
		case p.rest[0] != '<' || !p.takeAny(tags):
			p.rest = p.rest[1:]
		}
	}
	return p.actions
}

type parser struct {
	rest    string // not yet consumed
	actions []trajectory.Action
	thought bool // a think block has ended
}

// takeAny reports whether rest begins with one of the tags, and if so consumes its action.
func (p *parser) takeAny(tags []tag) bool {
	for i := range tags {
		if rest, written := tags[i].cutOpening(p.rest); written != notATag {
			p.rest = rest
			p.take(&tags[i], written)
			return true
		}
	}
	return false
}

// take consumes the action whose opening tag has just been consumed.
func (p *parser) take(t *tag, written form) {
	end := t.closing(p.rest)
	if end < 0 || written == selfClosing {
		p.actions = append(p.actions, trajectory.Action{Op: t.op, Outcome: trajectory.Malformed})
		return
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
			return
		}
	}
	// And in "…in <answer> tags: <answer>Lima</answer>". Only an answer is read
	// so, since what is passed over here must not be able to act.
	for t.op == trajectory.Answer {
		rest, f := t.afterOpening(argument)
		if f == notATag {
			break
		}
		argument, written = rest, f
	}
	a := trajectory.Action{Op: t.op, Text: strings.TrimSpace(argument), Outcome: trajectory.Malformed}
	if written == bare {
		a = action(t.op, argument)
	}
	p.actions, p.rest = append(p.actions, a), p.rest[end+len("</>")+len(t.name):]
}
