package datasets

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/task"
)

// formatVersion is the newest version of task files that can be read. Format 2
// added environments, and 3 "withdrawn". A task is written in the oldest that can
// hold it, so that an older release reads all of it or refuses it.
const formatVersion = 3

// Write writes t as one line of a task file. It refuses, and writes nothing
// of, a task that [Open] would refuse.
func Write(w io.Writer, t task.Task) error {
	line, err := encodeTask(t)
	err = cmp.Or(checkTask(t), err, checkLimits(line))
	if err != nil {
		return fmt.Errorf("cannot write task %s: %w", quote(t.ID), err)
	}
	_, err = w.Write(line)
	return err
}

func encodeTask(t task.Task) ([]byte, error) {
	t.Questions = slices.Clone(t.Questions)
	for i, q := range t.Questions {
		if q.Answers == nil {
			t.Questions[i].Answers = []string{} // not null
		}
	}
	if len(t.Withdrawn) > 0 {
		return t.Line(3)
	}
	if t.Env == task.Documents {
		return t.Line(1)
	}
	t.Documents = []task.Document{}
	return t.Line(2)
}

var taskFileLayout = layout{
	matches: func(f *field) bool { return f.has("documents") || f.has("questions") || f.has("format") },
	hint:    `a task file has "documents" and "questions" or an "env"`,
	open:    openTaskFile,
}

// otherEnvironmentLayout is tried last, as a benchmark's record may have an "env" of its own.
var otherEnvironmentLayout = layout{matches: func(f *field) bool { return f.has("env") }, open: openTaskFile}

func openTaskFile(d *draft) collector { return wholeTasks{draft: d, read: readTask, isTaskFile: true} }

// ownFields returns what a line holds for an environment that is not built in.
func ownFields(f *field) json.RawMessage {
	object, _ := f.value.(map[string]any)
	fields, err := task.OwnFields(object)
	if err != nil {
		f.fail("has a field that is not JSON: %v", err)
	}
	return fields
}

// readTask reads one line of a task file.
func readTask(f *field) task.Task {
	if format := f.get("format"); !format.absent() {
		if v, err := strconv.Atoi(format.text()); err != nil || v < 1 {
			format.want("from 1 to " + strconv.Itoa(formatVersion))
		} else if v > formatVersion {
			format.fail("is %d, and this version of memroll reads task files up to format %d; upgrade memroll", v, formatVersion)
		}
	}
	t := task.Task{ID: f.get("id").text(), Dataset: f.get("dataset").label(), Env: f.get("env").optionalText()}
	if !task.BuiltIn(t.Env) {
		t.Fields = ownFields(f)
		return t
	}
	noteUnknown(f, "format", "id", "dataset", "env", "web", "documents", "questions", "withdrawn")
	if f.get("web").flag(false) {
		t.Env = task.Web
	}
	var documents []*field
	if t.Env == task.Documents || f.has("documents") {
		documents = f.get("documents").list()
	}
	if len(documents) > 0 {
		t.Documents = make([]task.Document, 0, len(documents))
	}
	for _, d := range documents {
		if f.err() != nil {
			return t
		}
		noteUnknown(d, "id", "title", "text", "time", "speaker", "session")
		t.Documents = append(t.Documents, task.Document{
			ID:      d.get("id").text(),
			Title:   d.get("title").optionalText(),
			Text:    d.get("text").text(),
			Time:    d.get("time").optionalTime(),
			Speaker: d.get("speaker").optionalText(),
			Session: d.get("session").optionalText(),
		})
	}
	for _, q := range f.get("questions").list() {
		noteUnknown(q, "id", "text", "answers", "evidence", "category", "unanswerable")
		t.Questions = append(t.Questions, task.Question{
			ID:           q.get("id").text(),
			Text:         q.get("text").text(),
			Answers:      q.get("answers").answers(),
			Evidence:     q.get("evidence").texts(),
			Category:     strings.TrimSpace(q.get("category").optionalText()),
			Unanswerable: q.get("unanswerable").flag(false),
		})
	}
	t.Withdrawn = readWithdrawn(f.get("withdrawn"))
	return t
}

func noteUnknown(f *field, known ...string) {
	object, _ := f.value.(map[string]any)
	var unknown []string
	for key := range object {
		if !slices.Contains(known, key) {
			unknown = append(unknown, key)
		}
	}
	slices.Sort(unknown)
	for _, key := range unknown {
		f.record.notes.ignored(key, f.record.at)
	}
}

// checkTask says why t could not be rolled out or scored, if it could not.
func checkTask(t task.Task) error {
	switch {
	case blank(t.ID):
		return errors.New(`the task's "id" is blank`)
	case !task.BuiltIn(t.Env):
		return nil // only its environment knows
	case t.Env == task.Web && (len(t.Documents) > 0 || len(t.Questions) > 1):
		return errors.New(`a "web" task has one question and no documents`)
	case len(t.Documents) == 0 && t.Env == task.Documents:
		return errors.New(`the task has no documents; if it is to be answered by searching, mark it "web"`)
	case len(t.Questions) == 0:
		return errors.New("the task has no questions")
	case len(t.Documents) > maxDocuments:
		return fmt.Errorf("the task has more than %d documents", maxDocuments)
	case len(t.Questions) > maxQuestions:
		return fmt.Errorf("the task has more than %d questions", maxQuestions)
	}
	documents := make(map[string]bool, len(t.Documents))
	for i, d := range t.Documents {
		if blank(d.ID) {
			return fmt.Errorf(`"documents[%d].id" is blank`, i)
		} else if documents[d.ID] {
			return fmt.Errorf("duplicate document id %s; each must be unique within its task", quote(d.ID))
		}
		documents[d.ID] = true
	}
	questions := make(map[string]bool, len(t.Questions))
	for i, q := range t.Questions {
		switch {
		case blank(q.ID):
			return fmt.Errorf(`"questions[%d].id" is blank`, i)
		case questions[q.ID]:
			return fmt.Errorf("duplicate question id %s; each must be unique within its task", quote(q.ID))
		case blank(q.Text):
			return fmt.Errorf("question %s has no text", quote(q.ID))
		case len(q.Answers) == 0 && !q.Unanswerable:
			return fmt.Errorf(`question %s has no answers; add "answers" or mark it "unanswerable"`, quote(q.ID))
		case slices.ContainsFunc(q.Answers, blank) && !q.Unanswerable:
			return fmt.Errorf(`question %s has a blank answer; remove it or mark the question "unanswerable"`, quote(q.ID))
		}
		questions[q.ID] = true
		for _, id := range q.Evidence {
			if !documents[id] {
				return fmt.Errorf("question %s has the evidence %s, which is not the id of a document in its task", quote(q.ID), quote(id))
			}
		}
	}
	return checkWithdrawn(t)
}

// Decode reads one task from JSON, by the rules of a task file's line. name
// stands for the file in errors and warnings. The warnings name unknown fields.
func Decode(name string, data []byte) (t task.Task, warnings []string, err error) {
	return decode(name, data, "an id, documents and questions", func(f *field) (task.Task, error) {
		t := readTask(f)
		if f.err() != nil {
			return t, suggestModule(*f.record, f.err())
		}
		if err := checkTask(t); err != nil {
			return t, f.record.at.errorf("%w", err)
		}
		return t, nil
	})
}

// DecodeModule is [Decode] for the task of a user's class; see [Options.Module].
func DecodeModule(name string, data []byte) (t task.Task, warnings []string, err error) {
	return decode(name, data, "an id", func(f *field) (task.Task, error) { return readModuleTask(f), f.err() })
}

func decode(name string, data []byte, fields string, read func(*field) (task.Task, error)) (t task.Task, warnings []string, err error) {
	var n notes
	found := false
	s := jsonStream{file: name, line: 1, in: buffered(bytes.NewReader(data))}
	if !s.next() || !begins(s.in, "{") {
		return t, nil, fault.Inputf("%s: expected an object with %s", name, fields)
	}
	err = s.read(func(r record) (err error) {
		if found {
			return r.at.errorf("found a second task; give one")
		}
		r.notes, found = &n, true
		t, err = read(r.root())
		return err
	})
	if err != nil {
		return task.Task{}, nil, err
	}
	return t, n.lines(), nil
}
