package datasets

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"os"
	"slices"

	"github.com/memroll/memroll/task"
)

// wholeTasks is the collection of an input whose records are whole tasks.
//
// A task file can be many gigabytes, so its lines are read again from where
// they lie, with a checksum in case it is edited during a run. Tasks from any
// other file, or from further shards, are stored as lines of a task file.
type wholeTasks struct {
	// read returns a record's task, or says why it is skipped.
	read       func(*field) (t task.Task, skip string)
	isTaskFile bool
	limit      int
	notes      *notes

	seen         map[string]place // by task id, until finish
	hash         hash.Hash
	environments []string

	original *os.File
	store    tempStore
	lines    []line
}

type line struct {
	span
	inPlace  bool
	checksum uint32
}

func newWholeTasks(o Options, n *notes, read func(*field) (task.Task, string)) *wholeTasks {
	return &wholeTasks{read: read, limit: o.Limit, notes: n, seen: map[string]place{}, hash: sha256.New()}
}

// newWebTasks makes a web task of each record's question. known are the fields that hold no documents.
func newWebTasks(o Options, n *notes, read func(*field) example, known ...string) *wholeTasks {
	return newWholeTasks(o, n, func(f *field) (task.Task, string) {
		if !o.Web {
			checkNoDocuments(f, n, known...)
		}
		return read(f).webTask()
	})
}

func (w *wholeTasks) add(r record) error {
	f := r.root()
	t, skip := w.read(f)
	if err := f.err(); err != nil {
		return err
	}
	if skip != "" {
		w.notes.count("skipped a question "+skip, r.at)
		return nil
	}
	if err := checkTask(t); err != nil {
		return r.at.errorf("%w", err)
	}
	if first, repeated := w.seen[t.ID]; repeated && w.isTaskFile {
		return r.at.errorf("duplicate task id %s, first used at %s; give each task its own", quote(t.ID), first)
	} else if repeated {
		w.notes.count("skipped a row that repeats an earlier one", r.at)
		return nil
	}
	w.seen[t.ID] = r.at
	if w.limit > 0 && len(w.lines) == w.limit {
		return nil
	}
	hashTask(w.hash, t, digestAll(t.Documents))
	if !slices.Contains(w.environments, t.Env) {
		w.environments = append(w.environments, t.Env)
	}

	if w.isTaskFile && r.raw != nil && (w.original == nil || w.original.Name() == r.at.file) {
		return w.keepInPlace(r)
	}
	b, err := encodeTask(t)
	if err != nil {
		return r.at.errorf("%w", err)
	}
	at, err := w.store.put(b)
	w.lines = append(w.lines, line{span: at})
	return err
}

func (w *wholeTasks) keepInPlace(r record) (err error) {
	if w.original == nil {
		w.original, err = os.Open(r.at.file)
		if err != nil {
			return cannotRead(r.at.file, err)
		}
	}
	w.lines = append(w.lines, line{span: span{r.offset, int32(len(r.raw))}, inPlace: true, checksum: crc32.ChecksumIEEE(r.raw)})
	return nil
}

func (w *wholeTasks) finish() (summary, error) {
	w.seen = nil
	return summary{fingerprint: hex.EncodeToString(w.hash.Sum(nil)), environments: w.environments}, w.store.flush()
}

func (w *wholeTasks) count() int { return len(w.lines) }

func (w *wholeTasks) task(i int) (task.Task, error) {
	b, err := w.bytes(w.lines[i])
	if err != nil {
		return task.Task{}, err
	}
	v, _, err := parse(b)
	if err != nil {
		return task.Task{}, fmt.Errorf("cannot read back task %d: %w", i, err)
	}
	f := &field{value: v, state: &reading{}}
	t := readTask(f, &notes{})
	return t, f.err()
}

func (w *wholeTasks) bytes(l line) ([]byte, error) {
	if !l.inPlace {
		return w.store.get(l.span)
	}
	b, err := l.readFrom(w.original)
	if _, failed := errors.AsType[*os.PathError](err); failed {
		return nil, err
	}
	if err != nil || crc32.ChecksumIEEE(b) != l.checksum {
		return nil, fmt.Errorf("%s was changed while in use; put it back as it was and run again", w.original.Name())
	}
	return b, nil
}

func (w *wholeTasks) close() error {
	if w.original == nil {
		return w.store.close()
	}
	return errors.Join(w.original.Close(), w.store.close())
}
