// Package datasets reads task files and benchmark files, and builds tasks from
// the latter. It knows nothing of prompts, models or scores.
//
// A file is read once, as a stream. Text stays on disk and only an index is
// held in memory.
package datasets

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/memroll/memroll/env/registry"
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
	// times, and its questions are shuffled and dealt out, each once.
	ConversationQuestions int
	// Limit keeps only the first so many tasks; 0 keeps all. It does not
	// change the tasks that it keeps.
	Limit int
	// Web makes a web task of each question of HotpotQA, 2WikiMultiHopQA, MuSiQue
	// or a file of questions, and leaves its documents out. Without it, a file of
	// questions that has documents is refused.
	Web bool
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
	tasks         collection
	fingerprint   string
	notes         []string
	files         []string
	built         bool
	conversations bool
	environments  []string
	// borrowed says that the records are a user's own, in a benchmark's layout.
	borrowed bool
	// layoutFingerprint is that of the tasks as [Set.ByLayout] gives them.
	layoutFingerprint string
}

// collection takes an input's records one by one, and after finish gives its tasks.
type collection interface {
	add(record) error
	finish() (fingerprint string, err error)
	count() int
	task(i int) (task.Task, error)
	close() error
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
func Open(path string, o Options) (_ *Set, err error) {
	if o, err = o.withDefaults(); err != nil {
		return nil, err
	}
	files, err := findFiles(path)
	if err != nil {
		return nil, err
	}
	s, n := &Set{environments: []string{task.Documents}}, &notes{}
	defer func() {
		if err != nil && s.tasks != nil {
			_ = s.Close()
		}
	}()
	var layout string
	for _, file := range files {
		err := readRecords(file, func(r record) (err error) {
			if s.tasks == nil {
				s.tasks, layout, err = detect(r, o, n)
				if err != nil {
					return err
				}
				s.borrowed = borrowsLayout(r, layout)
			}
			return s.tasks.add(r)
		})
		if err != nil {
			return nil, err
		}
	}
	if s.tasks == nil {
		return nil, fault.Inputf("%s: there are no records in it", path)
	}
	if s.fingerprint, err = s.tasks.finish(); err != nil {
		return nil, err
	}
	if err := s.fingerprintUnnamed(); err != nil {
		return nil, err
	}
	s.notes = n.lines()
	if s.Len() == 0 {
		return nil, fault.Inputf("%s: no record can be used: %s", path, s.notes[0])
	}
	if s.borrowed {
		s.notes = append(s.notes, fmt.Sprintf(`%s has the layout of %s but not its ids, so the general scoring rules apply; `+
			`for the official ones, add "dataset": %[2]q to its first record`, path, layout))
	}
	s.files = files
	switch c := s.tasks.(type) {
	case *shelf:
		s.environments = c.environments
	case *builder:
		s.built = true
	case *conversations:
		s.conversations = true
	case *personaMemReader:
		s.conversations, s.files = true, slices.Concat(files, c.contextFiles)
	}
	if o.Web && !slices.Contains(s.environments, task.Web) {
		return nil, fault.Inputf("%s: web tasks are made from HotpotQA, 2WikiMultiHopQA, MuSiQue and files of questions, and this is none of those", path)
	}
	return s, nil
}

// fingerprintUnnamed takes a benchmark's name out of the fingerprint of tasks that do not keep it.
func (s *Set) fingerprintUnnamed() error {
	s.layoutFingerprint = s.fingerprint
	if !s.borrowed {
		return nil
	}
	h := sha256.New()
	for i := range s.Len() {
		t, err := s.Task(i)
		if err != nil {
			return err
		}
		hashTask(h, t, digestAll(t.Documents))
	}
	s.fingerprint = hex.EncodeToString(h.Sum(nil))
	return nil
}

// detect chooses the reader for an input from its first record. If that is the
// reader of a benchmark with an official scorer, layout is its name.
func detect(r record, o Options, n *notes) (_ collection, layout string, _ error) {
	f := r.root()
	// web reads each record as a question. known are the fields that hold no documents.
	web := func(read func(*field) example, known ...string) collection {
		s := newShelf(questionRows, o.Limit, n)
		s.question = func(f *field) example {
			if !o.Web {
				checkNoDocuments(f, n, known...)
			}
			return read(f)
		}
		return s
	}
	isMusique := f.has("paragraphs") || f.has("question_decomposition")
	isHotpot := f.has("supporting_facts") || f.has("question") && f.has("context")
	_, ownEnvironment := registry.Kinds()[environmentOf(f)]
	switch {
	case f.has("documents") || f.has("questions") || f.has("format") || ownEnvironment:
		return newShelf(taskFile, o.Limit, n), "", nil
	case f.has("reward_model") && !f.has("context"):
		seen := instructions{}
		return web(func(f *field) example {
			e := readVerlQuestion(f, n)
			if !o.Web && f.has("prompt") {
				seen.check(f.get("data_source").label(), f.get("prompt").unpacked(), e.question.Text)
			}
			return e
		}, "prompt", "reward_model", "context"), "", nil
	case f.has("reward_model"):
		return newShelf(verlRows, o.Limit, n), "", nil
	case f.has("qa") || f.has("conversation") && f.has("sample_id"):
		return newConversations(readLocomo, o, n), locomo, nil
	case f.has("haystack_sessions") || f.has("haystack_dates"):
		return newConversations(readLongMemEval, o, n), longMemEval, nil
	case f.has("shared_context_id") || f.has("all_options"):
		return newPersonaMemReader(o, n), personaMem, nil
	case isPersonaMemContext(f):
		return nil, "", r.at.errorf("this looks like PersonaMem's shared contexts; name the file of questions beside it, such as questions_32k.csv")
	case isMusique && o.Web:
		return web(readMusique), musique, nil
	case isMusique:
		return newBuilder(readMusique, o, n), musique, nil
	case isHotpot && o.Web: // which needs no evidence among the paragraphs
		return web(func(f *field) example { e := readHotpot(f); e.skip = ""; return e }), hotpotQA, nil
	case isHotpot:
		return newBuilder(readHotpot, o, n), hotpotQA, nil
	case f.has("Final answer") || f.has("Question") && f.has("task_id"):
		return web(readGAIA, "file_name", "file_path"), "", nil
	case f.has("root_url") || f.has("Root_Url"):
		return web(readWebWalker), "", nil
	case f.has("golden_answers"):
		return web(readFlashRAG), "", nil
	case f.has("question") && (f.has("answer") || f.has("answers")):
		return web(func(f *field) example { return readASearcher(f, n) }), "", nil
	case f.has("env"):
		return newShelf(taskFile, o.Limit, n), "", nil
	}
	return nil, "", r.at.errorf(`unknown format, with the fields %s; a task file has "documents" and "questions" or an "env", `+
		`HotpotQA and 2WikiMultiHopQA have "question" and "context", MuSiQue has "paragraphs", `+
		`AtomMem and MemAgent have "reward_model" and "context", LoCoMo has "qa", `+
		`LongMemEval has "haystack_sessions", PersonaMem has "shared_context_id", GAIA has "Final answer", `+
		`WebWalkerQA has "root_url", FlashRAG has "golden_answers", and ASearcher has "question" and "answer"`, quoteAll(f.keys()))
}

// Len returns the number of tasks.
func (s *Set) Len() int { return s.tasks.count() }

// Task returns task i, from 0. Each call gives an equal task that shares no
// memory with another.
func (s *Set) Task(i int) (task.Task, error) {
	t, err := s.ByLayout(i)
	return s.Named(t), err
}

// Named turns a task from [Set.ByLayout] into that from [Set.Task].
func (s *Set) Named(t task.Task) task.Task {
	if s.borrowed {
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
	return s.tasks.task(i)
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

// Environments returns the names of those that the tasks are played in, each once.
func (s *Set) Environments() []string { return slices.Clone(s.environments) }

// Files returns the files that were read.
func (s *Set) Files() []string { return slices.Clone(s.files) }

// Notes returns, one line each, what the user should be told: records that
// were skipped, and tasks that could not be built quite as asked.
func (s *Set) Notes() []string { return slices.Clone(s.notes) }

// Close frees the set's files.
func (s *Set) Close() error { return s.tasks.close() }
