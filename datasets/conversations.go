package datasets

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/memroll/memroll/task"
)

// conversations collects a conversation benchmark. A conversation is stored
// once, however many tasks share it.
type conversations struct {
	*draft
	// read turns a record into a task, which has no questions if none can be used.
	read func(*field) task.Task
}

func conversationsOf(read func(*field) task.Task) func(*draft) collector {
	return func(d *draft) collector { return conversations{d, read} }
}

func (c conversations) add(f *field) error {
	t := c.read(f)
	if err := f.err(); err != nil {
		return err
	}
	if len(t.Questions) == 0 {
		f.note("skipped a conversation that has no questions")
		return nil
	}
	return c.addConversation(t.Documents, prefixTask{t, len(t.Documents), f.record.at})
}

func (conversations) finish() error { return nil }

// prefixTask is a task, without its documents, that is about a conversation's first turns.
type prefixTask struct {
	task.Task
	turns int
	at    place
}

// addConversation checks and stores the tasks of one conversation.
func (d *draft) addConversation(turns []task.Document, prefixes ...prefixTask) error {
	d.conversations = true
	var conversation span
	var digests []digest
	if !d.full() {
		conversation, digests = d.store.putValue(turns), digestAll(turns)
	}
	for _, part := range prefixes {
		part.Documents = turns[:part.turns]
		if err := checkTask(part.Task); err != nil {
			return part.at.errorf("%w", err)
		}
		if err := d.ids.claim(part.ID, part.at); err != nil {
			return err
		}
		for _, t := range split(part.Task, d.Options) {
			if !d.full() {
				d.addTask(t, digests[:part.turns], keepTask(&d.store, t, conversation))
			}
		}
	}
	return nil
}

// keepTask stores all of t but its documents, which a stored conversation
// begins with, and returns a function that reads it back.
func keepTask(store *tempStore, t task.Task, conversation span) func() (task.Task, error) {
	turns := len(t.Documents)
	t.Documents = nil
	outline := store.putValue(t)
	return func() (t task.Task, err error) {
		if err := cmp.Or(store.getValue(outline, &t), store.getValue(conversation, &t.Documents)); err != nil {
			return task.Task{}, err
		}
		t.Documents = slices.Delete(t.Documents, turns, len(t.Documents))
		return t, nil
	}
}

// split divides t's questions among as few tasks as o.ConversationQuestions
// allows, of nearly equal size. The division depends on the seed and t alone.
func split(t task.Task, o Options) []task.Task {
	if o.ConversationQuestions == 0 || len(t.Questions) <= o.ConversationQuestions {
		return []task.Task{t}
	}
	var seed [32]byte
	d := digestOf(strconv.FormatInt(o.Seed, 10), t.ID)
	copy(seed[:], d[:])
	questions := slices.Clone(t.Questions)
	shuffle(rand.New(rand.NewChaCha8(seed)), questions)

	tasks := make([]task.Task, (len(questions)-1)/o.ConversationQuestions+1)
	for i := range tasks {
		tasks[i] = t
		tasks[i].Questions = questions[i*len(questions)/len(tasks) : (i+1)*len(questions)/len(tasks)]
		tasks[i].ID = contentID(t.ID, tasks[i].Questions, nil)
	}
	return tasks
}
