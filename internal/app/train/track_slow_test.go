//go:build slow && unix

package train_test

import (
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/memroll/memroll/internal/testkit/simvllm"
)

func TestATrackerThatHangsIsEnded(t *testing.T) {
	w := newWorld(t, simvllm.Options{}, "track.wandb_project=p")
	calls := w.withTracker(`case "$*" in *--follow*) printf $$ >$0.calls.pid; exec sleep 3600;; esac`)
	w.run()
	text, _ := os.ReadFile(calls + ".pid")
	pid, err := strconv.Atoi(string(text))
	if err != nil || syscall.Kill(pid, 0) == nil {
		t.Errorf("the process %q is alive, or never was", text)
	}
	if log := w.stderr.String(); strings.Count(log, "Weights & Biases is behind") != 1 {
		t.Errorf("the log is\n%s", log)
	}
}
