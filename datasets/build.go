package datasets

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/memroll/memroll/task"
)

// builder divides a benchmark's distinct questions among tasks once. A task's documents are
// drawn when it is asked for, from a random stream of its own, so they depend on no other task.
type builder struct {
	options    Options
	dataset    string
	store      *tempStore // has the text of both lists
	paragraphs []pooledParagraph
	questions  []pooledQuestion
}

// random returns stream 0 for dividing the questions, and stream i+1 for task i.
func (b *builder) random(stream int) *rand.Rand {
	var seed [32]byte
	binary.LittleEndian.PutUint64(seed[:], uint64(b.options.Seed))
	binary.LittleEndian.PutUint64(seed[8:], uint64(stream))
	return rand.New(rand.NewChaCha8(seed))
}

func (b *builder) addTasks(d *draft) error {
	o := b.options
	for i, questions := range b.groupQuestions() {
		t, paragraphs, err := b.outline(i, questions)
		if err != nil {
			return err
		}
		d.addTask(t, b.digests(paragraphs), func() (task.Task, error) { return b.task(i, questions) })
		where := fmt.Sprintf("task %d", i+1)
		switch {
		case len(paragraphs) < o.Documents:
			d.notes.count(fmt.Sprintf("built a task of %d documents, not %d, as there are no more distinct paragraphs", len(paragraphs), o.Documents), where)
		case len(paragraphs) > o.Documents:
			d.notes.count(fmt.Sprintf("built a task of more than %d documents, to keep all of its evidence", o.Documents), where)
		}
		if len(t.Questions) < o.MinQuestions {
			d.notes.count(fmt.Sprintf("built a task of fewer than %d questions, from those left over", o.MinQuestions), where)
		}
	}
	return nil
}

// groupQuestions shuffles the questions and cuts them into sets, one for each task.
func (b *builder) groupQuestions() (sets [][]pooledQuestion) {
	rng, left := b.random(0), b.questions
	shuffle(rng, left)
	low, high := b.options.MinQuestions, b.options.MaxQuestions
	divisible := func(n int) bool { return n >= 0 && (n+high-1)/high*low <= n }
	for len(left) > 0 && (b.options.Limit == 0 || len(sets) < b.options.Limit) {
		n := setSize(rng, low, high)
		// Near the end, only some sizes leave a remainder that can be divided.
		for divisible(len(left)) && !divisible(len(left)-n) {
			n = setSize(rng, low, min(high, len(left)))
		}
		n = min(n, len(left))
		sets, left = append(sets, left[:n]), left[n:]
	}
	return sets
}

func setSize(rng *rand.Rand, low, high int) int {
	if low == 1 && high > 1 {
		if rng.IntN(2) == 0 {
			return 1
		}
		low = 2
	}
	return low + rng.IntN(high-low+1)
}

// draw returns task i's paragraphs in their final order: all the evidence,
// then as far as there is room its questions' distractors and padding, shuffled.
func (b *builder) draw(i int, questions []pooledQuestion) []int32 {
	rng, want := b.random(i+1), min(b.options.Documents, len(b.paragraphs))
	chosen, taken := make([]int32, 0, want), make(map[int32]bool, want)
	take := func(p int32) {
		if !taken[p] {
			taken[p], chosen = true, append(chosen, p)
		}
	}
	var distractors []int32
	for _, q := range questions {
		for _, p := range q.needed {
			take(p)
		}
		distractors = append(distractors, q.distractors...)
	}
	shuffle(rng, distractors)
	for ; len(chosen) < want && len(distractors) > 0; distractors = distractors[1:] {
		take(distractors[0])
	}
	for len(chosen) < want {
		take(rng.Int32N(int32(len(b.paragraphs))))
	}
	shuffle(rng, chosen)
	return chosen
}

// outline returns task i with only the ids of its documents filled in, and
// the paragraphs that belong in them.
func (b *builder) outline(i int, questions []pooledQuestion) (task.Task, []int32, error) {
	paragraphs := b.draw(i, questions)
	t := task.Task{Dataset: b.dataset, Documents: make([]task.Document, len(paragraphs))}
	for j := range t.Documents {
		t.Documents[j].ID = documentID(j)
	}
	for _, pq := range questions {
		var q task.Question
		stored, err := pq.readFrom(b.store.file)
		if err := cmp.Or(err, json.Unmarshal(stored, &q)); err != nil {
			return task.Task{}, nil, err
		}
		for j, p := range paragraphs {
			if pq.labelled && slices.Contains(pq.needed, p) {
				q.Evidence = append(q.Evidence, t.Documents[j].ID)
			}
		}
		t.Questions = append(t.Questions, q)
	}
	t.ID = contentID(t.Dataset, t.Questions, b.digests(paragraphs))
	return t, paragraphs, nil
}

func (b *builder) digests(paragraphs []int32) []digest {
	digests := make([]digest, len(paragraphs))
	for i, p := range paragraphs {
		digests[i] = b.paragraphs[p].digest
	}
	return digests
}

func (b *builder) task(i int, questions []pooledQuestion) (task.Task, error) {
	t, paragraphs, err := b.outline(i, questions)
	if err != nil {
		return task.Task{}, err
	}
	for j, p := range paragraphs {
		stored, err := b.paragraphs[p].readFrom(b.store.file)
		if err != nil {
			return task.Task{}, err
		}
		both, cut := string(stored), b.paragraphs[p].titleSize
		t.Documents[j].Title, t.Documents[j].Text = both[:cut], both[cut:]
	}
	return t, nil
}

func shuffle[T any](rng *rand.Rand, s []T) {
	rng.Shuffle(len(s), func(i, j int) { s[i], s[j] = s[j], s[i] })
}
