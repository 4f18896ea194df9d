// Package datasets reads task files and benchmark files, and builds tasks from
// the latter. It knows nothing of prompts, models or scores.
//
// A file is read once, as a stream. Text stays on disk and only an index is
// held in memory.
package datasets

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/task"
)

// Options say how tasks are built from a benchmark file. Of these, only Limit
// applies to a file that already holds whole tasks, and only Seed,
// ConversationQuestions and Limit to a conversation benchmark.
type Options struct {
	Seed int64
	// Documents is the number of documents in a task; 0 means 200.
	Documents int
	// MinQuestions and MaxQuestions bound the questions in a task; 0 means 1
	// and 10. With a minimum of 1, half of the tasks have one question.
	// Otherwise each count is equally likely.
	MinQuestions, MaxQuestions int
	// ConversationQuestions is the most questions in a task of a conversation
	// benchmark; 0 means all. A conversation that has more is given several
	// times, and its questions are shuffled and divided among those tasks.
	ConversationQuestions int
	// Limit keeps only the first so many tasks; 0 keeps all. It does not
	// change the tasks that it keeps.
	Limit int
	// Web makes a web task of each question of HotpotQA, 2WikiMultiHopQA, MuSiQue
	// or a file of questions, and leaves its documents out. Without it, a file of
	// questions that has documents is refused.
	Web bool
	// Module takes each record as it is, for a user's class to play: it needs only
	// an id, and no other field means anything here. See [task.Module].
	Module bool
	// Environments, unless nil, check each task that is not of a built-in one.
	Environments Environments
}

// Environments are those that a task may name in "env", besides the built-in ones.
type Environments interface {
	Has(name string) bool
	// Check says why a task cannot be played, if it cannot.
	Check(task.View) error
}

func (o Options) withDefaults() (Options, error) {
	o.Documents = cmp.Or(o.Documents, 200)
	o.MinQuestions = cmp.Or(o.MinQuestions, 1)
	o.MaxQuestions = cmp.Or(o.MaxQuestions, max(10, o.MinQuestions))
	switch {
	case o.Documents < 1 || o.Documents > maxDocuments:
		return o, fault.Inputf("cannot build tasks of %d documents; choose from 1 to %d", o.Documents, maxDocuments)
	case o.MinQuestions < 1 || o.MaxQuestions < o.MinQuestions || o.MaxQuestions > maxQuestions:
		return o, fault.Inputf("cannot build tasks of %d to %d questions; give a rising range within 1 to %d",
			o.MinQuestions, o.MaxQuestions, maxQuestions)
	case o.ConversationQuestions < 0:
		return o, fault.Inputf("cannot ask %d questions about a conversation; give a number, or 0 for all", o.ConversationQuestions)
	case o.Limit < 0:
		return o, fault.Inputf("the limit is %d; give a number of tasks, or 0 for all", o.Limit)
	}
	return o, nil
}

// Set is the tasks of one input, in a fixed order. It is safe for concurrent use.
type Set struct {
	// Each function reads its task back, from the store or from the original task file.
	tasks    []func() (task.Task, error)
	store    tempStore
	original *os.File

	fingerprint, layoutFingerprint  string
	environments, files             []string
	notes                           notes
	built, conversations, withdrawn bool
	// usersOwn says that the records are a user's own, in a benchmark's layout.
	usersOwn bool
}

// Open reads and checks all of path, which may be a file, a folder of shards or
// a glob. The format is detected from the content. Task files and the Parquet
// files of AtomMem and MemAgent are taken as they are. From HotpotQA,
// 2WikiMultiHopQA and MuSiQue, tasks are built as o says. LoCoMo, LongMemEval
// and PersonaMem give a task for each conversation, with a document for each
// turn. For PersonaMem, path is the CSV file, and its contexts lie beside it.
// ASearcher, WebWalkerQA, GAIA, FlashRAG and verl's rows with no context give a
// web task for each question.
//
// A task has a benchmark's name, and so its scorer, only if the first record is
// that benchmark's own. Its layout is not enough.
//
// A fault in the input is reported in one line, with its file and its line or
// row. The set holds at least one task, and must be closed.
func Open(path string, o Options) (*Set, error) {
	o, err := o.withDefaults()
	if err != nil {
		return nil, err
	}
	d := &draft{Set: new(Set), Options: o, hash: sha256.New(), layoutHash: sha256.New(), ids: firstPlaces{}}
	if err := d.collect(path); err != nil {
		_ = d.Close()
		return nil, err
	}
	return d.Set, nil
}

// Len returns the number of tasks.
func (s *Set) Len() int { return len(s.tasks) }

// Task returns task i, from 0. Each call gives an equal task that shares no
// memory with another.
func (s *Set) Task(i int) (task.Task, error) {
	t, err := s.ByLayout(i)
	return s.Named(t), err
}

// Named turns a task from [Set.ByLayout] into that from [Set.Task].
func (s *Set) Named(t task.Task) task.Task {
	if s.usersOwn {
		return unnamed(t)
	}
	return t
}

// ByLayout returns task i named after its file's layout, whoever wrote the file.
// Saved answers are keyed by it. It must not be scored.
func (s *Set) ByLayout(i int) (task.Task, error) {
	if i < 0 || i >= s.Len() {
		return task.Task{}, fmt.Errorf("there is no task %d in a set of %d", i, s.Len())
	}
	return s.tasks[i]()
}

// Fingerprint returns a hash of the tasks and their order. It does not depend
// on the file's name, layout or compression, so tasks built from a benchmark
// have the fingerprint of the task file that they are written to.
func (s *Set) Fingerprint() string { return s.fingerprint }

// LayoutFingerprint is the [Set.Fingerprint] of the tasks as [Set.ByLayout] gives
// them. A run folder may have recorded either.
func (s *Set) LayoutFingerprint() string { return s.layoutFingerprint }

// Built reports whether the tasks were built from a benchmark as [Options]
// said, and not taken from the file as they were.
func (s *Set) Built() bool { return s.built }

// Conversations reports whether the input is a conversation benchmark, and not
// a task file made from one.
func (s *Set) Conversations() bool { return s.conversations }

// Withdrawn reports whether any of the tasks labels a withdrawn value.
func (s *Set) Withdrawn() bool { return s.withdrawn }

// Environments returns the names of those that the tasks are played in, each once.
func (s *Set) Environments() []string { return slices.Clone(s.environments) }

// Files returns the files that were read.
func (s *Set) Files() []string { return slices.Clone(s.files) }

// Notes returns, one line each, what the user should be told: records that
// were skipped, and tasks that could not be built quite as asked.
func (s *Set) Notes() []string { return s.notes.lines() }

// Close frees the set's files.
func (s *Set) Close() (err error) {
	for _, f := range []*os.File{s.original, s.store.file} {
		if f != nil {
			err = errors.Join(err, f.Close())
		}
	}
	return err
}
