package python

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/memroll/memroll/internal/platform/fault"
)

// The kinds of [Failure]. The first two, and "returned" for a wrong value, come from Python.
const (
	raised = "raised"
	hung   = "hung"
	// crashed is a death that was the task's own doing, and lost one that may have been another's.
	crashed = "crashed"
	lost    = "lost"
)

// Failure is a hook's. It is never a reward.
type Failure struct {
	// Function is as the user named it, with the method of a class.
	Function string `json:"function"`
	Kind     string `json:"kind"`
	// Text says what the function did.
	Text      string `json:"text"`
	Traceback string `json:"traceback"`
}

func (f *Failure) Error() string {
	// The end of a long one says most.
	const most = 8 << 10
	traceback := strings.ToValidUTF8(f.Traceback[max(0, len(f.Traceback)-most):], "")
	return fault.WithTraceback(f.Function+" "+f.Text, traceback)
}

// FaultKind has an exception tried again, as it may come from a server that the hook calls.
func (f *Failure) FaultKind() fault.Kind {
	if f.Kind == raised || f.Kind == lost {
		return fault.Transient
	}
	return fault.Isolated
}

func overdue(timeout time.Duration) string {
	return fmt.Sprintf("did not return within hooks.timeout, %v", timeout)
}

// machinery matches the frames of the runner, and of the library under it.
var machinery = regexp.MustCompile(`File "(<memroll>|<string>|<frozen .*>|.*[/\\](threading\.py|selectors\.py|(asyncio|concurrent)[/\\].*))"`)

// death describes a process's end from the stacks that faulthandler wrote, or else from its last prints.
func death(state *os.ProcessState, stacks, printed []string, timeout time.Duration) Failure {
	f := Failure{Text: fmt.Sprintf("ended its Python process (%v)", state)}
	var frames []string
	for _, line := range stacks {
		switch {
		case strings.HasPrefix(line, "Timeout ("):
			f.Text = overdue(timeout) + ", and blocked its whole process"
		case strings.HasPrefix(line, `  File "`) && !machinery.MatchString(line) && !slices.Contains(frames, line):
			frames = append(frames, line)
		}
	}
	slices.Reverse(frames)
	if len(frames) > 0 {
		f.Traceback = "Traceback (most recent call last):\n" + strings.Join(frames, "\n")
	} else if len(printed) > 0 {
		f.Traceback = "It last printed:\n" + strings.Join(printed, "\n")
	}
	return f
}
