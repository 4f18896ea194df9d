package ask

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/platform/fault"
)

// JSON asks for a T, and finds it among any prose or fences. check, unless nil,
// may correct a value or refuse it; a server may have ignored the schema, so it
// checks whatever the caller relies on. If the reply cannot be used, the model
// is told why and asked once more. If that fails too, ok is false, value is
// zero and [memsys.Usage.Unparsed] is charged. Errors are the model's.
func JSON[T any](ctx context.Context, m Model, c Call, check func(*T) error) (value T, ok bool, err error) {
	for try := range 2 {
		reply, err := m.Ask(ctx, c)
		if try > 0 && errors.Is(err, fault.ErrTooLong) {
			break // only the complaint did not fit
		}
		if err != nil {
			return value, false, err
		}
		found, flaw := parse(reply, c.Schema, check)
		if flaw == nil {
			return found, true, nil
		}
		c.Try++
		c.Prompt = c.Prompt.Text("\n\nYour last reply to this could not be used: ").Data(fmt.Sprintf("%.300s", flaw)).
			Text(". Reply again with the JSON alone, in the form given above.")
	}
	Charge(ctx, memsys.Usage{Unparsed: 1})
	return value, false, nil
}

// parse returns the reply's last usable value, as drafts and examples come
// before an answer.
func parse[T any](reply Reply, schema json.RawMessage, check func(*T) error) (T, error) {
	found, unfinished := values(reply.Text)
	var zero T
	switch {
	case reply.Cut && (unfinished || len(found) == 0):
		return zero, errors.New("it was too long and was cut off, so write less")
	case len(found) == 0:
		return zero, errors.New("it held no valid JSON")
	}
	var flaws []error
	for _, raw := range slices.Backward(found) {
		var value T
		err := resembles(raw, schema)
		if err == nil {
			err = json.Unmarshal(raw, &value)
		}
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			err = fmt.Errorf("%s must not be this %s", strings.TrimSpace("the value "+wrong.Field), wrong.Value)
		}
		if err == nil && check != nil {
			err = check(&value)
		}
		if err == nil {
			return value, nil
		}
		flaws = append(flaws, err)
	}
	return zero, flaws[0]
}

// resembles refuses an object with none of the keys that the schema requires,
// which would decode as an empty answer.
func resembles(raw, schema json.RawMessage) error {
	var form struct{ Required []string }
	_ = json.Unmarshal(schema, &form) // there may be no schema
	if len(form.Required) == 0 {
		return nil
	}
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(raw, &fields) // an array has no keys
	for key := range fields {
		if slices.ContainsFunc(form.Required, func(name string) bool { return strings.EqualFold(name, key) }) {
			return nil
		}
	}
	return fmt.Errorf("it must be an object with the keys %s", strings.Join(form.Required, ", "))
}

// opening tells the start of an object or an array from a bracket in prose.
var opening = regexp.MustCompile(`\{\s*["}]|\[\s*(?:["{\[\]]|(?:-?\d[\d.]*|true|false|null)\s*[,\]])`)

// values returns the valid objects and arrays in text that are inside no other,
// and whether the text ends inside one. A part of a broken value is not
// returned, as it would pass for the whole.
func values(text string) (found []json.RawMessage, unfinished bool) {
	for {
		at := opening.FindStringIndex(text)
		if at == nil {
			return found, false
		}
		text = text[at[0]:]
		end := closing(text)
		if end < 0 {
			return found, true
		}
		if raw := []byte(text[:end]); json.Valid(raw) {
			found = append(found, raw)
		}
		text = text[end:]
	}
}

// closing returns the length of the bracketed start of text, or -1.
func closing(text string) int {
	depth, quoted := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case quoted && c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
			if depth == 0 {
				return i + 1
			}
		}
	}
	return -1
}

// Object returns the schema of an object, from its names and their schemas in turn.
func Object(fields ...string) string {
	var properties, required []string
	for i := 0; i < len(fields); i += 2 {
		properties, required = append(properties, fmt.Sprintf("%q:%s", fields[i], fields[i+1])), append(required, fmt.Sprintf("%q", fields[i]))
	}
	return fmt.Sprintf(`{"type":"object","properties":{%s},"required":[%s],"additionalProperties":false}`, strings.Join(properties, ","), strings.Join(required, ","))
}
