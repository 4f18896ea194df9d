package trace

import (
	"cmp"
	"context"
	"errors"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/jsonl"
)

// EachRecord calls visit with each sound record of a JSON Lines file of format 1,
// and names the first that is not. A last line that is half written is no fault.
func EachRecord[T any](ctx context.Context, path string, visit func(T)) error {
	var damage error
	for l, err := range jsonl.Lines(path) {
		if err := cmp.Or(ctx.Err(), fault.Input(err)); err != nil {
			return err
		}
		var record T
		err := jsonl.DecodeAt(l, l.Text, 1, &record)
		switch {
		case err == nil:
			visit(record)
		case errors.Is(err, jsonl.ErrNewer):
			return err
		case !l.Torn():
			damage = cmp.Or(damage, err)
		}
	}
	return damage
}
