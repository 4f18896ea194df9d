package task

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// stored is a task's JSON, without an environment's own fields. Digests are
// taken of it, so its order is fixed.
type stored struct {
	Format    int          `json:"format,omitempty"`
	ID        string       `json:"id"`
	Dataset   string       `json:"dataset,omitempty"`
	Env       string       `json:"env,omitempty"`
	Web       bool         `json:"web,omitempty"`
	Documents *[]Document  `json:"documents,omitempty"`
	Questions *[]Question  `json:"questions,omitempty"`
	Withdrawn []Withdrawal `json:"withdrawn,omitempty"`
	// Line keeps that of a [Module] task apart, as its fields may have any of the names above.
	Line json.RawMessage `json:"line,omitempty"`
}

// Line returns t as a line of a task file, with that format number unless it is 0.
func (t Task) Line(format int) ([]byte, error) {
	s := stored{Format: format, ID: t.ID, Dataset: t.Dataset, Env: t.Env}
	if BuiltIn(t.Env) {
		s.Env, s.Web, s.Documents, s.Questions = "", t.Env == Web, &t.Documents, &t.Questions
		s.Withdrawn = t.Withdrawn
	}
	if t.Env == Module {
		s.Line = t.Fields
		return encode(s)
	}
	line, err := encode(s)
	if err != nil || BuiltIn(t.Env) || len(t.Fields) == 0 {
		return line, err
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(t.Fields, &fields); err != nil {
		return nil, fmt.Errorf("the fields of task %s: %w", t.ID, err)
	}
	own, err := OwnFields(fields)
	if err != nil || string(own) == "{}" {
		return line, err
	}
	return fmt.Appendf(bytes.TrimSuffix(line, []byte("}\n")), ",%s\n", own[1:]), nil
}

// MarshalJSON gives the form of a task file, in which an environment's own
// fields stand beside the id, and a web task has "web": true.
func (t Task) MarshalJSON() ([]byte, error) { return t.Line(0) }

// AsWritten returns t as a user's code is given it. That is [Task.MarshalJSON],
// except that a [Module] task is the line that the user wrote.
func (t Task) AsWritten() ([]byte, error) {
	if t.Env == Module {
		return t.Fields, nil
	}
	return t.MarshalJSON()
}

// UnmarshalJSON reads what [Task.MarshalJSON] writes. Package datasets reads
// task files that people have written, and checks them.
func (t *Task) UnmarshalJSON(data []byte) error {
	*t = Task{}
	s := stored{Documents: &t.Documents, Questions: &t.Questions}
	err := json.Unmarshal(data, &s)
	if !BuiltIn(s.Env) {
		// Its own fields may have any name and type, so err says nothing of them.
		return t.unmarshalOwn(data)
	}
	t.ID, t.Dataset, t.Env, t.Withdrawn = s.ID, s.Dataset, s.Env, s.Withdrawn
	if s.Web {
		t.Env = Web
	}
	return err
}

// unmarshalOwn matches keys by their exact case, so that an "ID" stays the environment's.
func (t *Task) unmarshalOwn(data []byte) error {
	*t = Task{}
	var fields map[string]json.RawMessage
	err := json.Unmarshal(data, &fields)
	for key, into := range map[string]*string{"id": &t.ID, "dataset": &t.Dataset, "env": &t.Env} {
		if err == nil && fields[key] != nil {
			err = json.Unmarshal(fields[key], into)
		}
	}
	if err != nil || t.Env == Module {
		t.Fields = fields["line"]
		return err
	}
	t.Fields, err = OwnFields(fields)
	return err
}

// OwnFields returns what a line of a task file holds for an environment that is
// not built in: all but its format, id, dataset and env.
func OwnFields[V any](line map[string]V) (json.RawMessage, error) {
	own := map[string]V{}
	for key, value := range line {
		if key != "format" && key != "id" && key != "dataset" && key != "env" {
			own[key] = value
		}
	}
	object, err := encode(own)
	return bytes.TrimSpace(object), err
}

func encode(v any) ([]byte, error) {
	var line bytes.Buffer
	e := json.NewEncoder(&line)
	e.SetEscapeHTML(false)
	err := e.Encode(v)
	return line.Bytes(), err
}
