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

// shelf is the collection of an input whose records are whole tasks.
//
// A task file can be many gigabytes, so its lines are read again from where
// they lie, with a checksum in case it is edited during a run. Tasks from any
// other file, or from further shards, are spooled as lines of a task file.
type shelf struct {
	layout layout
	// question reads a record of the layout questionRows.
	question func(*field) example
	limit    int
	notes    *notes
	// environments are those of the tasks, each once.
	environments []string

	seen map[string]place // by task id, until finish
	hash hash.Hash

	original *os.File
	spool    spool
	lines    []line
}

type line struct {
	span
	spooled  bool
	checksum uint32
}

// layout is a kind of record that holds a whole task.
type layout int

const (
	taskFile layout = iota
	verlRows
	questionRows
)

func newShelf(l layout, limit int, n *notes) *shelf {
	return &shelf{layout: l, limit: limit, notes: n, seen: map[string]place{}, hash: sha256.New()}
}

func (s *shelf) add(r record) error {
	f := r.root()
	isTaskFile := s.layout == taskFile
	var t task.Task
	var skip string
	switch s.layout {
	case taskFile:
		t = readTask(f, s.notes)
	case verlRows:
		t = readVerl(f)
	case questionRows:
		t, skip = s.question(f).webTask()
	}
	if err := f.err(); err != nil {
		return err
	}
	if skip != "" {
		s.notes.count("skipped a question "+skip, r.at)
		return nil
	}
	if err := checkTask(t); err != nil {
		return r.at.errorf("%w", err)
	}
	if first, repeated := s.seen[t.ID]; repeated && isTaskFile {
		return r.at.errorf("duplicate task id %s, first used at %s; give each task its own", quote(t.ID), first)
	} else if repeated {
		s.notes.count("skipped a row that repeats an earlier one", r.at)
		return nil
	}
	s.seen[t.ID] = r.at
	if s.limit > 0 && len(s.lines) == s.limit {
		return nil
	}
	hashTask(s.hash, t, digestAll(t.Documents))
	if !slices.Contains(s.environments, t.Env) {
		s.environments = append(s.environments, t.Env)
	}

	if isTaskFile && r.raw != nil && (s.original == nil || s.original.Name() == r.at.file) {
		return s.keepInPlace(r)
	}
	b, err := encodeTask(t)
	if err != nil {
		return r.at.errorf("%w", err)
	}
	at, err := s.spool.put(b)
	s.lines = append(s.lines, line{span: at, spooled: true})
	return err
}

func (s *shelf) keepInPlace(r record) (err error) {
	if s.original == nil {
		if s.original, err = os.Open(r.at.file); err != nil {
			return cannotRead(r.at.file, err)
		}
	}
	s.lines = append(s.lines, line{span: span{r.offset, int32(len(r.raw))}, checksum: crc32.ChecksumIEEE(r.raw)})
	return nil
}

func (s *shelf) finish() (string, error) {
	s.seen = nil
	return hex.EncodeToString(s.hash.Sum(nil)), s.spool.flush()
}

func (s *shelf) count() int { return len(s.lines) }

func (s *shelf) task(i int) (task.Task, error) {
	b, err := s.bytes(s.lines[i])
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

func (s *shelf) bytes(l line) ([]byte, error) {
	if l.spooled {
		return s.spool.get(l.span)
	}
	b, err := l.readFrom(s.original)
	if _, failed := errors.AsType[*os.PathError](err); failed {
		return nil, err
	}
	if err != nil || crc32.ChecksumIEEE(b) != l.checksum {
		return nil, fmt.Errorf("%s was changed while in use; put it back as it was and run again", s.original.Name())
	}
	return b, nil
}

func (s *shelf) close() error {
	if s.original == nil {
		return s.spool.close()
	}
	return errors.Join(s.original.Close(), s.spool.close())
}
