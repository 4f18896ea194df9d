package trace

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/app/eval/diagnose"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/ops"
	"github.com/memroll/memroll/task"
)

// Text returns the passage's text.
func (p Passage) Text() string {
	var b strings.Builder
	for _, s := range p.Spans {
		b.WriteString(s.Text)
	}
	return b.String()
}

func (p *Passage) add(text string, evidence bool) {
	if text != "" {
		p.Spans = append(p.Spans, Span{text, evidence})
	}
}

func evidenceOf(t task.Task) map[int]bool {
	evidence := map[int]bool{}
	for _, q := range t.Questions {
		for _, i := range diagnose.Evidence(t, q) {
			evidence[i] = true
		}
	}
	return evidence
}

// document numbers a document from 1, as prompts do.
func document(position int, d task.Document, evidence bool) Passage {
	label := []string{fmt.Sprint("document ", position+1), d.Title, d.Speaker}
	if !d.Time.IsZero() {
		label = append(label, d.Time.Format("2006-01-02 15:04"))
	}
	return Passage{join(label...), []Span{{d.Text, evidence}}}
}

func join(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), " · ")
}

// span names the neighbouring documents at the given positions.
func span[T ~int](positions []T) string {
	switch len(positions) {
	case 0:
		return "no document"
	case 1:
		return fmt.Sprint("document ", positions[0]+1)
	}
	return fmt.Sprintf("documents %d–%d", positions[0]+1, positions[len(positions)-1]+1)
}

// chunker returns an environment that cuts chunks as the run did, and shows each once.
func chunker(rules env.Config, documentTemplate []byte, t env.Tokenizer) (*env.Env, error) {
	parts := env.Parts{Tokenizer: t, Embedder: embed.Lexical(1)}
	if documentTemplate != nil {
		parts.Templates = map[string]string{"document": string(documentTemplate)}
	}
	rules.Dialect = ops.Paper
	return env.New(rules, parts)
}

// cutChunks cuts a task again. With no questions and no memory, a prompt's only
// data is its chunk.
func cutChunks(ctx context.Context, e *env.Env, t task.Task) (chunks []Passage, err error) {
	view := task.View{Passages: t.View().Passages}
	prepared, err := e.Prepare(view)
	if err != nil {
		return nil, err
	}
	episode, evidence := prepared.Reset(), evidenceOf(t)
	for _, positions := range prepared.Coverage() {
		o, err := episode.Observe(ctx)
		if err != nil {
			return nil, err
		}
		var text string
		o.Messages(func(data string) string { text += data; return data })
		if _, err := episode.Step(""); err != nil {
			return nil, err
		}
		chunks = append(chunks, markEvidence(text, t.Documents, positions, evidence))
	}
	return chunks, nil
}

// markEvidence finds each document of a chunk in turn. The first may have begun
// in the chunk before, and the last may end in the next.
func markEvidence(rest string, documents []task.Document, positions []int, evidence map[int]bool) Passage {
	p := Passage{Label: span(positions)}
	for n, i := range positions {
		text := documents[i].Text
		at, size := strings.Index(rest, text), len(text)
		switch {
		case at >= 0:
		case len(positions) == 1 && strings.Contains(text, rest):
			at, size = 0, len(rest)
		default:
			at, size = 0, 0
			if n == 0 {
				size = overlap(text, rest)
			}
			if end := overlap(rest, text); n == len(positions)-1 && end > size {
				at, size = len(rest)-end, end
			}
		}
		p.add(rest[:at], false)
		p.add(rest[at:at+size], evidence[i])
		rest = rest[at+size:]
	}
	p.add(rest, false)
	return p
}

// overlap returns the length of the longest end of a that begins b.
func overlap(a, b string) int {
	n := min(len(a), len(b))
	for n > 0 && a[len(a)-n:] != b[:n] {
		n--
	}
	return n
}

// holds reports whether a decoded prompt has a chunk in it. A tokenizer may
// normalize text, and a chat template may trim it.
func holds(prompt, chunk string) bool {
	chunk = strings.TrimSpace(chunk)
	return strings.Contains(prompt, chunk) || strings.Contains(norm.NFC.String(prompt), norm.NFC.String(chunk))
}

// wholeChunks needs no tokenizer. If a task took no more chunks than it has
// runs of documents, then no run was cut, and each chunk is one of them.
func wholeChunks(t task.Task, together, count int) (chunks []Passage) {
	if together == 0 {
		together = max(len(t.Documents), 1)
	}
	blank := slices.ContainsFunc(t.Documents, func(d task.Document) bool { return d.Text == "" })
	if (len(t.Documents)+together-1)/together != count || blank && count > 1 {
		return nil
	}
	known, evidence := maps.Collect(slices.All(t.Documents)), evidenceOf(t)
	for positions := range slices.Chunk(slices.Sorted(maps.Keys(known)), together) {
		chunks = append(chunks, listed(positions, known, evidence))
	}
	return chunks
}

// listed returns those documents of a chunk that are known, under labels of our own.
func listed[T ~int](positions []T, known map[int]task.Document, evidence map[int]bool) Passage {
	p, gap := Passage{Label: span(positions)}, ""
	for _, i := range positions {
		d, ok := known[int(i)]
		if !ok {
			continue
		}
		if label := document(int(i), d, false).Label; label != p.Label {
			p.add(gap+"["+label+"]\n", false)
		}
		p.add(d.Text, evidence[int(i)])
		gap = "\n\n"
	}
	return p
}
