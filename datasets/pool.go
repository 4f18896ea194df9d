package datasets

import (
	"cmp"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"

	"github.com/memroll/memroll/task"
)

// pooledParagraph is stored as its title followed by its text.
type pooledParagraph struct {
	span
	titleSize int32
	digest    digest
}

// pooledQuestion is stored as JSON.
type pooledQuestion struct {
	span
	// A task with this question has all of needed, and as many of distractors
	// as fit. Needed is the evidence, or with no labels all of the paragraphs.
	needed, distractors []int32
	labelled            bool
}

// pool collects a benchmark's distinct questions and paragraphs for a builder.
type pool struct {
	*draft
	builder     *builder
	read        func(*field) example
	paragraphAt map[digest]int32
	asked       map[digest]bool
}

func newPool(d *draft, read func(*field) example) collector {
	d.built = true
	return pool{d, &builder{options: d.Options, store: &d.store}, read, map[digest]int32{}, map[digest]bool{}}
}

func (p pool) add(f *field) error {
	e := p.read(f)
	if err := f.err(); err != nil {
		return err
	}
	// A file that mixes HotpotQA and 2Wiki records keeps its first name. They
	// are scored alike.
	p.builder.dataset = cmp.Or(p.builder.dataset, e.dataset)
	q, asked := e.question, digestOf(strings.Fields(e.question.Text)...)
	if q.ID == "" {
		q.ID = hex.EncodeToString(asked[:12])
	} else if err := p.ids.claim(q.ID, f.record.at); err != nil {
		return err
	}
	switch {
	case skipped(f, cmp.Or(e.skip, unusable(q))):
	case !slices.ContainsFunc(e.paragraphs, func(p paragraph) bool { return !blank(p.text) }):
		skipped(f, "that has no paragraphs")
	case p.asked[asked]:
		skipped(f, "that repeats an earlier one")
	default:
		p.asked[asked] = true
		p.addQuestion(f, q, e.paragraphs)
	}
	return nil
}

func (p pool) addQuestion(f *field, q task.Question, paragraphs []paragraph) {
	pq := pooledQuestion{labelled: slices.ContainsFunc(paragraphs, func(p paragraph) bool { return p.supporting })}
	if !pq.labelled {
		f.note("kept all paragraphs of a question that has no evidence labels")
	}
	for _, para := range paragraphs {
		switch {
		case blank(para.text) && !para.supporting:
		case para.supporting || !pq.labelled:
			pq.needed = append(pq.needed, p.addParagraph(para))
		default:
			pq.distractors = append(pq.distractors, p.addParagraph(para))
		}
	}
	b, _ := json.Marshal(q) // strings cannot fail
	pq.span = p.store.put(b)
	p.builder.questions = append(p.builder.questions, pq)
}

// addParagraph returns the paragraph's place in the pool.
func (p pool) addParagraph(para paragraph) int32 {
	title, text := strings.TrimSpace(para.title), strings.TrimSpace(para.text)
	d := digestDocument(task.Document{Title: title, Text: text})
	if _, known := p.paragraphAt[d]; !known {
		p.paragraphAt[d] = int32(len(p.builder.paragraphs))
		p.builder.paragraphs = append(p.builder.paragraphs, pooledParagraph{p.store.put([]byte(title + text)), int32(len(title)), d})
	}
	return p.paragraphAt[d]
}

func (p pool) finish() error {
	if err := p.store.flush(); err != nil {
		return err
	}
	return p.builder.addTasks(p.draft)
}
