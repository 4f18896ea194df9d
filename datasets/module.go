package datasets

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/task"
)

// suggestModule adds to the error of an input's first record, if that may be meant for a user's class.
func suggestModule(r record, err error) error {
	f := r.root()
	if !fault.IsInput(err) || !f.has("id") || f.has("documents") && f.has("questions") {
		return err
	}
	return fmt.Errorf("%w. If a class of your own plays these tasks, name it with --set env.module=FILE.py:CLASS", err)
}

// moduleTasks collects the tasks of a user's class; see [Options.Module].
type moduleTasks struct{ *draft }

func (m moduleTasks) add(f *field) error {
	t, at := readModuleTask(f), f.record.at
	if f.err() != nil {
		return f.err()
	}
	if err := m.ids.claim(t.ID, at); err != nil || m.full() {
		return err
	}
	set, id, line := m.Set, t.ID, m.store.put(t.Fields)
	m.addTask(t, nil, func() (task.Task, error) {
		fields, err := line.readFrom(set.store.file)
		return task.Task{ID: id, Env: task.Module, Fields: fields}, err
	})
	return nil
}

func (moduleTasks) finish() error { return nil }

// readModuleTask keeps a record's own text, as a class may depend on the order of its keys.
func readModuleTask(f *field) task.Task {
	id := f.get("id")
	id.required()
	var line bytes.Buffer
	var err error
	if f.record.raw != nil {
		err = json.Compact(&line, nullForNaN(f.record.raw))
	} else {
		err = json.NewEncoder(&line).Encode(f.value)
	}
	if err != nil && f.err() == nil {
		f.record.err = f.record.at.errorf("a task's fields must be JSON: %w", err)
	}
	return task.Task{ID: id.text(), Env: task.Module, Fields: bytes.TrimSpace(line.Bytes())}
}
