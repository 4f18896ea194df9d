package trace

import (
	"fmt"
	"slices"
	"strings"
)

// Cut returns a copy of g with at most the given number of members, of items in
// any other list, and of bytes in any text. Its notes say what was left out.
func (g Group) Cut(members, items, bytes int) Group {
	c := &cut{items: items, bytes: bytes}
	all := len(g.Members)
	g.ID, g.Title, g.TaskID, g.Notes = c.text(g.ID), c.text(g.Title), c.text(g.TaskID), each(c, g.Notes, c.text)
	g.Questions = each(c, g.Questions, func(q Question) Question {
		return Question{c.text(q.Text), each(c, q.Golds, c.text), each(c, q.Evidence, c.passage)}
	})
	g.Documents, g.Fields = each(c, g.Documents, c.passage), c.text(g.Fields)
	g.Members = g.extremes(members)
	chunks, moved := g.Chunks, map[int]*int{}
	g.Chunks = nil
	for i, m := range g.Members {
		m.Result = c.text(m.Result)
		m.Skipped, m.Steps = m.Skipped || len(m.Steps) > items, each(c, m.Steps, c.step)
		for j, s := range m.Steps {
			m.Skipped = m.Skipped || len(s.Actions) >= items
			if s.Chunk == nil {
				continue
			}
			if moved[*s.Chunk] == nil {
				moved[*s.Chunk], g.Chunks = new(len(g.Chunks)), append(g.Chunks, c.passage(chunks[*s.Chunk]))
			}
			m.Steps[j].Chunk = moved[*s.Chunk]
		}
		g.Members[i] = m
	}
	var lost []string
	if len(g.Members) < all {
		lost = append(lost, fmt.Sprintf("only the best and worst %d of %d members are here", len(g.Members), all))
	}
	if c.lists {
		lost = append(lost, fmt.Sprintf("lists such as a member's steps keep their first and last %d", items/2))
	}
	if c.texts {
		lost = append(lost, fmt.Sprintf("texts are cut at %d bytes", bytes))
	}
	if lost != nil {
		g.Notes = append(g.Notes, "To keep this file small, "+strings.Join(lost, "; ")+". rollout show prints a trajectory whole.")
	}
	return g
}

// extremes returns a copy of the best and the worst members, in their order.
func (g Group) extremes(most int) (kept []Member) {
	for _, i := range slices.Sorted(slices.Values(ends(g.Ranked(), most))) {
		kept = append(kept, g.Members[i])
	}
	return kept
}

func ends[T any](list []T, most int) []T {
	if len(list) <= most {
		return list
	}
	return slices.Concat(list[:most/2], list[len(list)-most/2:])
}

type cut struct {
	items, bytes int
	// Whether any were cut.
	lists, texts bool
}

func each[T any](c *cut, list []T, change func(T) T) (kept []T) {
	c.lists = c.lists || len(list) > c.items
	for _, item := range ends(list, c.items) {
		kept = append(kept, change(item))
	}
	return kept
}

func (c *cut) text(s string) string {
	if len(s) <= c.bytes {
		return s
	}
	c.texts = true
	return fmt.Sprintf("%s… [%d bytes left out]", strings.ToValidUTF8(s[:c.bytes], ""), len(s)-c.bytes)
}

func (c *cut) note(n Note) Note { return Note{c.text(n.Text), n.Gold} }

func (c *cut) passage(p Passage) Passage {
	// Neighbouring documents that are no evidence count as one text.
	var spans []Span
	for rest := p.Spans; len(rest) > 0; {
		n := 1
		for n < len(rest) && !rest[0].Evidence && !rest[n].Evidence {
			n++
		}
		spans, rest = append(spans, Span{Passage{Spans: rest[:n]}.Text(), rest[0].Evidence}), rest[n:]
	}
	return Passage{c.text(p.Label), each(c, spans, func(s Span) Span { return Span{c.text(s.Text), s.Evidence} })}
}

func (c *cut) step(s Step) Step {
	s.Stage.Title, s.Warning = c.text(s.Stage.Title), c.text(s.Warning)
	s.Seen, s.Prompt = c.text(s.Seen), each(c, s.Prompt, c.text)
	s.Scratchpad, s.Query = c.note(s.Scratchpad), c.text(s.Query)
	s.Thinking, s.Reply = c.text(s.Thinking), c.text(s.Reply)
	s.Retrieved = each(c, s.Retrieved, func(e Entry) Entry { return Entry{c.note(e.Note), e.ID, e.Score} })
	s.Actions = each(c, s.Actions, func(a Action) Action {
		a.Note, a.Was = c.note(a.Note), c.note(a.Was)
		return a
	})
	return s
}
