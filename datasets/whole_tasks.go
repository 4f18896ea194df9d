package datasets

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"

	"github.com/memroll/memroll/task"
)

// wholeTasks collects an input whose records are whole tasks.
//
// A task file can be many gigabytes, so its lines are read again from where
// they lie, with a checksum in case it is edited during a run. Tasks from any
// other file, or from further shards, are stored as lines of a task file.
type wholeTasks struct {
	*draft
	// read returns a record's task. Outside a task file, one without an id is skipped.
	read       func(*field) task.Task
	isTaskFile bool
}

// webTasksOf makes a web task of each record's question. known are the fields that hold no documents.
func webTasksOf(read func(*field) example, known ...string) func(*draft) collector {
	return func(d *draft) collector {
		return wholeTasks{draft: d, read: func(f *field) task.Task {
			if !d.Web {
				checkNoDocuments(f, known...)
			}
			e := read(f)
			if skipped(f, cmp.Or(e.skip, unusable(e.question))) {
				return task.Task{}
			}
			return e.webTask()
		}}
	}
}

func (w wholeTasks) add(f *field) error {
	t, r := w.read(f), f.record
	if f.err() != nil || t.ID == "" && !w.isTaskFile {
		return f.err()
	}
	if err := checkTask(t); err != nil {
		return r.at.errorf("%w", err)
	}
	if w.Options.Environments != nil && !task.BuiltIn(t.Env) {
		if err := w.Options.Environments.Check(t.View()); err != nil {
			return r.at.errorf("%w", err)
		}
	}
	if first, repeated := w.ids[t.ID]; repeated && w.isTaskFile {
		return r.at.errorf("duplicate task id %s, first used at %s; give each task its own", quote(t.ID), first)
	} else if repeated {
		f.note("skipped a row that repeats an earlier one")
		return nil
	}
	w.ids[t.ID] = r.at
	if w.full() {
		return nil
	}
	readLine, err := w.keepLine(t, r)
	if err != nil {
		return err
	}
	w.addTask(t, digestAll(t.Documents), func() (task.Task, error) { return readBack(readLine) })
	return nil
}

func (wholeTasks) finish() error { return nil }

// keepLine returns a function that reads t as a line of a task file.
func (w wholeTasks) keepLine(t task.Task, r *record) (_ func() ([]byte, error), err error) {
	s := w.Set
	if !w.isTaskFile || !r.verbatim || s.original != nil && s.original.Name() != r.at.file {
		line, err := encodeTask(t)
		if err != nil {
			return nil, r.at.errorf("%w", err)
		}
		at := s.store.put(line)
		return func() ([]byte, error) { return at.readFrom(s.store.file) }, nil
	}
	if s.original == nil {
		s.original, err = os.Open(r.at.file)
		if err != nil {
			return nil, cannotRead(r.at.file, err)
		}
	}
	at, checksum := span{r.offset, int32(len(r.raw))}, crc32.ChecksumIEEE(r.raw)
	return func() ([]byte, error) {
		line, err := at.readFrom(s.original)
		if errors.Is(err, io.EOF) || err == nil && crc32.ChecksumIEEE(line) != checksum {
			return nil, fmt.Errorf("%s was changed while in use; put it back as it was and run again", s.original.Name())
		}
		return line, err
	}, nil
}

func readBack(readLine func() ([]byte, error)) (task.Task, error) {
	line, err := readLine()
	if err != nil {
		return task.Task{}, err
	}
	v, _, err := parse(line)
	if err != nil {
		return task.Task{}, fmt.Errorf("cannot read back a task: %w", err)
	}
	f := &field{value: v, record: &record{}}
	return readTask(f), f.err()
}
