package fault_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/memroll/memroll/internal/platform/fault"
)

func TestTheOutermostKindCounts(t *testing.T) {
	plain := errors.New("no reply")
	fatal := fault.Errorf(fault.Fatal, "wrong key")
	for name, c := range map[string]struct {
		err  error
		want fault.Kind
	}{
		"unmarked":               {plain, fault.Transient},
		"wrapped":                {fmt.Errorf("judge: %w", fatal), fault.Fatal},
		"given up":               {fault.Isolate(plain), fault.Isolated},
		"fatal, though given up": {fault.Isolate(fatal), fault.Fatal},
		"raised":                 {fault.Errorf(fault.Fatal, "again: %w", fault.ErrTooLong), fault.Fatal},
		"bad input":              {fault.Input(fault.ErrTooLong), fault.Isolated},
	} {
		if got := fault.KindOf(c.err); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
	if fault.Isolate(nil) != nil || !errors.Is(fault.Isolate(plain), plain) || !fault.IsInput(fault.Isolate(fault.Input(plain))) {
		t.Error("Isolate changed nil, or hid the cause")
	}
}
