package datasets

import (
	"cmp"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"

	"github.com/memroll/memroll/task"
)

// pool is a benchmark's distinct questions and paragraphs, with their text in a temporary file.
type pool struct {
	read  func(*field) example
	notes *notes

	dataset    string
	store      tempStore
	paragraphs []pooledParagraph
	questions  []pooledQuestion

	// These serve only while records are added.
	paragraphAt map[digest]int32
	asked       map[digest]bool
	ids         map[string]place
}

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

func (p *pool) add(r record) error {
	f := r.root()
	e := p.read(f)
	if err := f.err(); err != nil {
		return err
	}
	// A file that mixes HotpotQA and 2Wiki records keeps its first name. They
	// are scored alike.
	if p.dataset == "" {
		p.dataset = e.dataset
	}
	q, asked := e.question, digestOf(strings.Fields(e.question.Text)...)
	if first, repeated := p.ids[q.ID]; repeated {
		return r.at.repeats(q.ID, first)
	} else if q.ID != "" {
		p.ids[q.ID] = r.at
	} else {
		q.ID = hex.EncodeToString(asked[:12])
	}

	e.skip = cmp.Or(e.skip, unusable(q))
	switch {
	case e.skip != "":
	case !slices.ContainsFunc(e.paragraphs, func(p paragraph) bool { return !blank(p.text) }):
		e.skip = "that has no paragraphs"
	case p.asked[asked]:
		e.skip = "that repeats an earlier one"
	}
	if e.skip != "" {
		p.notes.count("skipped a question "+e.skip, r.at)
		return nil
	}
	p.asked[asked] = true
	return p.addQuestion(q, e.paragraphs, r.at)
}

func (p *pool) addQuestion(q task.Question, paragraphs []paragraph, at place) (err error) {
	pq := pooledQuestion{labelled: slices.ContainsFunc(paragraphs, func(p paragraph) bool { return p.supporting })}
	if !pq.labelled {
		p.notes.count("kept all paragraphs of a question that has no evidence labels", at)
	}
	for _, para := range paragraphs {
		if blank(para.text) && !para.supporting {
			continue
		}
		i, err := p.addParagraph(strings.TrimSpace(para.title), strings.TrimSpace(para.text))
		if err != nil {
			return err
		}
		if para.supporting || !pq.labelled {
			pq.needed = append(pq.needed, i)
		} else {
			pq.distractors = append(pq.distractors, i)
		}
	}
	b, _ := json.Marshal(q) // strings cannot fail
	pq.span, err = p.store.put(b)
	p.questions = append(p.questions, pq)
	return err
}

func (p *pool) addParagraph(title, text string) (int32, error) {
	d := digestDocument(task.Document{Title: title, Text: text})
	if i, ok := p.paragraphAt[d]; ok {
		return i, nil
	}
	i := int32(len(p.paragraphs))
	at, err := p.store.put([]byte(title + text))
	p.paragraphAt[d] = i
	p.paragraphs = append(p.paragraphs, pooledParagraph{at, int32(len(title)), d})
	return i, err
}

// flush ends the adding of records.
func (p *pool) flush() error {
	p.paragraphAt, p.asked, p.ids = nil, nil, nil
	return p.store.flush()
}

func (p *pool) question(pq pooledQuestion) (q task.Question, err error) {
	b, err := p.store.get(pq.span)
	if err == nil {
		err = json.Unmarshal(b, &q)
	}
	return q, err
}

func (p *pool) paragraph(i int32) (title, text string, err error) {
	pp := p.paragraphs[i]
	b, err := p.store.get(pp.span)
	if err != nil {
		return "", "", err
	}
	both := string(b)
	return both[:pp.titleSize], both[pp.titleSize:], nil
}

func (p *pool) close() error { return p.store.close() }
