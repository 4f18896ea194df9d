package env

import (
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/memroll/memroll/store"
	"github.com/memroll/memroll/trajectory"
)

// Observation is the prompt of one step.
type Observation struct {
	Phase trajectory.Phase
	// Index is that of the chunk shown or the question asked, from 0. Without either it is 0.
	Index int
	// Retrieved are the entries shown, best first.
	Retrieved []trajectory.Hit

	system string
	pieces []piece // the user message
	// The ids are kept in two parts, as all episodes of a task share the first.
	head, tail []int32
}

// Len returns the number of ids in the prompt.
func (o Observation) Len() int { return len(o.head) + len(o.tail) }

// AppendIDs appends the prompt's ids, chat frame included, to dst. They equal
// those of the whole text encoded at once, except that documents, questions
// and memories never yield a special token.
func (o Observation) AppendIDs(dst []int32) []int32 {
	return append(append(slices.Grow(dst, o.Len()), o.head...), o.tail...)
}

// Messages returns the prompt as text, for a chat API. Each document, question
// and memory passes through escape, unless that is nil.
func (o Observation) Messages(escape func(string) string) (system, user string) {
	var b strings.Builder
	for _, p := range o.pieces {
		if p.data && escape != nil {
			p.text = escape(p.text)
		}
		b.WriteString(p.text)
	}
	return o.system, b.String()
}

// piece is a stretch of a prompt, from a template or from data.
type piece struct {
	text string
	data bool
}

// prefix is the encoded start of a prompt, and the text after its last id.
type prefix struct {
	ids  []int32
	rest []piece
}

// prefixKey determines a prefix's text: the position fixes what each mark in
// the skeleton stands for, and size tells how much was trimmed.
type prefixKey struct {
	position position
	skeleton string
	size     int
}

// show builds the observation of the step that is due.
func (ep *Episode) show(matches []store.Match) (Observation, error) {
	e, rules := ep.task.env, ep.current.rules()
	o := Observation{Phase: rules.phase, Index: rules.index, system: e.system}
	o.Retrieved = slices.Grow(o.Retrieved, len(matches))
	for _, m := range matches {
		o.Retrieved = append(o.Retrieved, trajectory.Hit{ID: m.ID, Score: m.Score})
	}
	view := ep.fillView(rules, matches)
	sk, err := ep.task.skeleton(rules.position, view)
	if err != nil {
		return Observation{}, err
	}
	o.pieces = sk.fill(view.slots)
	key, sharedPieces := prefixKey{position: rules.position, skeleton: sk.sharedText}, sk.sharedPieces
	if e.frame.Trims {
		trim(o.pieces)
	}
	for _, p := range o.pieces[:sharedPieces] {
		key.size += len(p.text)
	}

	start := ep.task.prefix(key, o.pieces[:sharedPieces])
	text, plain := join(start.rest, o.pieces[sharedPieces:], []piece{{text: e.frame.After}})
	// The tail is kept until its group is over, so it gets no spare room.
	room := scratchIDs.Get().(*[]int32)
	defer scratchIDs.Put(room)
	*room = e.tokenizer.Encode((*room)[:0], text, plain)
	o.head, o.tail = start.ids, slices.Clone(*room)
	return o, nil
}

var scratchIDs = sync.Pool{New: func() any { return new([]int32) }}

// prefix encodes the shared start of a prompt once for all of a task's episodes.
func (t *Task) prefix(key prefixKey, pieces []piece) prefix {
	t.mu.Lock()
	get, ok := t.prefixes[key]
	if !ok {
		get = sync.OnceValue(func() prefix {
			rest := slices.Concat([]piece{{text: t.env.frame.Before}}, pieces)
			ids, n := t.env.tokenizer.EncodePrefix(join(rest))
			for len(rest) > 0 && n >= len(rest[0].text) {
				n, rest = n-len(rest[0].text), rest[1:]
			}
			if len(rest) > 0 {
				rest[0].text = rest[0].text[n:]
			}
			return prefix{ids: ids, rest: rest}
		})
		t.prefixes[key] = get
	}
	t.mu.Unlock()
	return get()
}

// join returns the text of runs of pieces and the ranges of it that are data.
func join(runs ...[]piece) (text string, plain [][2]int) {
	size, count := 0, 0
	for _, pieces := range runs {
		for _, p := range pieces {
			size += len(p.text)
			if p.data {
				count++
			}
		}
	}
	var b strings.Builder
	b.Grow(size)
	plain = slices.Grow(plain, count)
	for _, pieces := range runs {
		for _, p := range pieces {
			if p.data && p.text != "" {
				plain = append(plain, [2]int{b.Len(), b.Len() + len(p.text)})
			}
			b.WriteString(p.text)
		}
	}
	return b.String(), plain
}

// trim strips outer white space as a chat template's trim filter does, which
// is Python's str.strip.
func trim(pieces []piece) {
	space := func(r rune) bool { return unicode.IsSpace(r) || 0x1c <= r && r <= 0x1f }
	for i := range pieces {
		pieces[i].text = strings.TrimLeftFunc(pieces[i].text, space)
		if pieces[i].text != "" {
			break
		}
	}
	for i := range slices.Backward(pieces) {
		pieces[i].text = strings.TrimRightFunc(pieces[i].text, space)
		if pieces[i].text != "" {
			break
		}
	}
}
