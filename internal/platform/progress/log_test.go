package progress

import (
	"fmt"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/platform/fault"
)

func TestEachDistinctTracebackIsShownOnceAndHarmlessly(t *testing.T) {
	failure := func(line int, exception string) string {
		return fault.WithTraceback("r.py:f raised", fmt.Sprintf("Traceback:\n  File \"r.py\", line %d\n    go(\x1b[2J)\n%s\n", line, exception))
	}
	var out strings.Builder
	log := NewDisplay(&out).Logger()
	for i := range 11 {
		log.Warn("redoing: "+failure(3, fmt.Sprintf("KeyError: task %d\nand %[1]d more", i)), Routine)
	}
	log.Warn("set\naside: " + failure(3, "KeyError: another"))
	log.Info(failure(3, "OSError: 1"), Routine)
	log.Info(failure(4, "OSError: 1"), Routine)
	const want = `warning: redoing: r.py:f raised
  | Traceback:
  |   File "r.py", line 3
  |     go( [2J)
  | KeyError: task 0
  | and 0 more
warning: redoing: r.py:f raised (10 times so far; the traceback is above)
warning: set; aside: r.py:f raised (12 times so far; the traceback is above)
r.py:f raised
`
	if got := out.String(); !strings.HasPrefix(got, want) || strings.Count(got, "| OSError: 1\n") != 2 {
		t.Error(got)
	}
}
