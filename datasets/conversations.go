package datasets

import (
	"bytes"
	"crypto/sha256"
	"encoding/gob"
	"encoding/hex"
	"fmt"
	"hash"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/memroll/memroll/task"
)

// conversations is the collection of a conversation benchmark. A conversation
// is stored once, however many tasks share it.
type conversations struct {
	// read turns a record into a task, which has no questions if none can be used.
	read    func(*field, *notes) task.Task
	options Options
	notes   *notes

	seen map[string]place // by task id, until finish
	hash hash.Hash

	store tempStore
	tasks []conversationTask
}

// conversationTask is a task without documents, and the first turns of a conversation.
type conversationTask struct {
	outline, conversation span
	turns                 int
}

// prefixTask is a task, without its documents, that is about a conversation's first turns.
type prefixTask struct {
	task.Task
	turns int
	at    place
}

func newConversations(read func(*field, *notes) task.Task, o Options, n *notes) *conversations {
	return &conversations{read: read, options: o, notes: n, seen: map[string]place{}, hash: sha256.New()}
}

func (c *conversations) add(r record) error {
	f := r.root()
	t := c.read(f, c.notes)
	if err := f.err(); err != nil {
		return err
	}
	if len(t.Questions) == 0 {
		c.notes.count("skipped a conversation that has no questions", r.at)
		return nil
	}
	return c.keep(t.Documents, prefixTask{t, len(t.Documents), r.at})
}

// keep checks and stores the tasks of one conversation.
func (c *conversations) keep(turns []task.Document, prefixes ...prefixTask) (err error) {
	var (
		conversation span
		digests      []digest
	)
	for _, part := range prefixes {
		part.Documents = turns[:part.turns]
		if err := checkTask(part.Task); err != nil {
			return part.at.errorf("%w", err)
		}
		if first, repeated := c.seen[part.ID]; repeated {
			return part.at.repeats(part.ID, first)
		}
		c.seen[part.ID] = part.at
		for _, t := range split(part.Task, c.options) {
			if c.options.Limit > 0 && len(c.tasks) == c.options.Limit {
				break
			}
			if digests == nil {
				digests = digestAll(turns)
				conversation, err = c.put(turns)
				if err != nil {
					return err
				}
			}
			hashTask(c.hash, t, digests[:part.turns])
			t.Documents = nil
			outline, err := c.put(t)
			if err != nil {
				return err
			}
			c.tasks = append(c.tasks, conversationTask{outline, conversation, part.turns})
		}
	}
	return nil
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

func (c *conversations) put(v any) (span, error) {
	var b bytes.Buffer
	if err := gob.NewEncoder(&b).Encode(v); err != nil {
		return span{}, fmt.Errorf("cannot keep a conversation: %w", err)
	}
	return c.store.put(b.Bytes())
}

func (c *conversations) get(at span, into any) error {
	b, err := c.store.get(at)
	if err != nil {
		return err
	}
	if err := gob.NewDecoder(bytes.NewReader(b)).Decode(into); err != nil {
		return fmt.Errorf("cannot read back a conversation: %w", err)
	}
	return nil
}

func (c *conversations) finish() (summary, error) {
	c.seen = nil
	return summary{fingerprint: hex.EncodeToString(c.hash.Sum(nil)), conversations: true}, c.store.flush()
}

func (c *conversations) count() int { return len(c.tasks) }

func (c *conversations) task(i int) (t task.Task, err error) {
	stored := c.tasks[i]
	if err := c.get(stored.outline, &t); err != nil {
		return task.Task{}, err
	}
	if err := c.get(stored.conversation, &t.Documents); err != nil {
		return task.Task{}, err
	}
	t.Documents = slices.Delete(t.Documents, stored.turns, len(t.Documents))
	return t, nil
}

func (c *conversations) close() error { return c.store.close() }

// usable reports whether q can be asked and scored, and notes it if not.
func usable(q task.Question, at place, n *notes) bool {
	why := unusable(q)
	if why != "" {
		n.count("skipped a question "+why, at)
	}
	return why == ""
}
