package datasets

import (
	"bytes"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/task"
)

// Decode reads one task from JSON, by the rules of a task file's line. name
// stands for the file in errors and warnings. The warnings name unknown fields.
func Decode(name string, data []byte) (t task.Task, warnings []string, err error) {
	var (
		n     notes
		found bool
	)
	s := jsonStream{file: name, line: 1, in: buffered(bytes.NewReader(data))}
	if c, err := s.peek(); err != nil || c != '{' {
		return t, nil, fault.Inputf("%s: expected an object with an id, documents and questions", name)
	}
	err = s.read(func(r record) error {
		if found {
			return r.at.errorf("found a second task; give one")
		}
		f := r.root()
		t, found = readTask(f, &n), true
		if f.err() != nil {
			return f.err()
		}
		if err := checkTask(t); err != nil {
			return r.at.errorf("%w", err)
		}
		return nil
	})
	if err != nil {
		return task.Task{}, nil, err
	}
	return t, n.lines(), nil
}
