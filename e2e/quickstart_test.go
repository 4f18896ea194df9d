//go:build slow && unix

package e2e

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/app/report/reporttest"
	"github.com/memroll/memroll/internal/testkit/testenv"
)

func makeQuickstart(t *testing.T, variables ...string) *exec.Cmd {
	args := []string{"-C", "..", "--assume-old=trainer", "quickstart", "MEMROLL_PYTHON=" + testenv.Python(t)}
	cmd := exec.Command("make", append(args, variables...)...)
	// A setting left over from a real run must not reach this one.
	cmd.Env = append(os.Environ(), "MAKEFLAGS=", "HF_HUB_OFFLINE=1", "HF_HOME="+t.TempDir(), "MEMROLL_DROP=memory")
	return cmd
}

// processesNaming returns the command lines that hold text; none where there is no /proc.
func processesNaming(text string) (found []string) {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		if line, _ := os.ReadFile(path); bytes.Contains(line, []byte(text)) {
			found = append(found, strings.ReplaceAll(string(line), "\x00", " "))
		}
	}
	return found
}

// interruptQuickstart presses Ctrl-C once GRPO's tenth version has been evaluated.
func interruptQuickstart(t *testing.T, out string, variables ...string) {
	cmd := makeQuickstart(t, append(variables, "OUT="+out, "SEED=1")...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	output, _ := cmd.StdoutPipe()
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	var seen strings.Builder
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if fmt.Fprintln(&seen, lines.Text()); strings.Contains(lines.Text(), "version 10: held-out") {
			if teachers := processesNaming("teacher\x00" + out); len(teachers) > 0 {
				t.Errorf("the teacher runs during GRPO: %q", teachers)
			}
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGINT)
		}
	}
	if err := cmd.Wait(); err == nil || !strings.Contains(seen.String(), "the same command resumes") {
		t.Fatalf("it was not interrupted (%v):\n%s", err, &seen)
	}
	for deadline := time.Now().Add(30 * time.Second); len(processesNaming(out)) > 0; time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("left behind: %q", processesNaming(out))
		}
	}
}

type heldOut struct {
	Reward float64
	Terms  map[string]float64
}

// firstTenBatches returns the held-out results before and after those of an interrupted run.
func firstTenBatches(t *testing.T, folder string) (before, after heldOut) {
	run(t, "grpo", "verify", folder)
	lines := strings.Split(strings.TrimSpace(contents(filepath.Join(folder, "eval.jsonl"))), "\n")
	return decode[heldOut](t, []byte(lines[0])), decode[heldOut](t, []byte(lines[1]))
}

func TestTheGameRaisesHeldOutReward(t *testing.T) {
	out := filepath.Join(t.TempDir(), "Ada's game")
	interruptQuickstart(t, out, "TASK=game")
	before, after := firstTenBatches(t, filepath.Join(out, "grpo"))
	if before.Reward < 0.2 || after.Reward-before.Reward < 0.15 {
		t.Errorf("held-out reward went from %v to %v", before.Reward, after.Reward)
	}
}

func TestTheQuickstartResumesAndRaisesHeldOutReward(t *testing.T) {
	out := filepath.Join(t.TempDir(), "Ada's first run")
	interruptQuickstart(t, out)
	output, err := makeQuickstart(t, "OUT="+out, "SEED=1").CombinedOutput()
	if t.Logf("%s", output); err != nil {
		t.Fatal(err)
	}

	folder := filepath.Join(out, "grpo")
	run(t, "grpo", "verify", folder)
	text, err := os.ReadFile(filepath.Join(folder, "summary.json"))
	if err != nil {
		t.Fatal(err)
	}
	s := decode[struct {
		Before float64 `json:"eval_before"`
		After  float64 `json:"eval_after"`
	}](t, text)
	// A start near 0 would mean that the warm start is broken, and inflate the rise.
	if s.Before < 0.2 || s.After-s.Before < 0.3 {
		t.Errorf("held-out reward went from %v to %v", s.Before, s.After)
	}
	for _, want := range []string{fmt.Sprintf("%.3f before, %.3f after", s.Before, s.After), folder} {
		if !bytes.Contains(output, []byte(want)) {
			t.Errorf("the output lacks %q", want)
		}
	}

	report := filepath.Join(folder, "report.html")
	if !bytes.Contains(output, []byte(report+"\n")) {
		t.Errorf("the output does not name %s", report)
	}
	page := reporttest.Block[struct {
		Warnings, Groups []any
		Tabs             []struct{ Tiles []struct{ Value string } }
	}](t, report, 0)
	if page.Tabs[0].Tiles[0].Value != fmt.Sprintf("%.3f → %.3f", s.Before, s.After) || len(page.Groups) == 0 || page.Warnings != nil {
		t.Errorf("the report does not show the rise: %+v", page)
	}

	// Without this reward, the same ten batches more than double the entries.
	t.Run("a reward for a small memory shrinks the store", func(t *testing.T) {
		interruptQuickstart(t, out, "REWARD=examples/small_memory.py:reward")
		before, after := firstTenBatches(t, filepath.Join(out, "grpo-small_memory"))
		if -after.Terms["entries"] >= -before.Terms["entries"]/2 {
			t.Errorf("the terms went from %v to %v", before.Terms, after.Terms)
		}
	})
}

func TestTheQuickstartRefusesBadInputAndWritesNothing(t *testing.T) {
	for want, c := range map[string]struct{ file, variable string }{
		"holds other files":             {"train.jsonl", "SEED=1"},
		"was made with SEED=1":          {"quickstart.seed", "SEED=2"},
		"choose a whole number":         {"quickstart.seed", "SEED=one"},
		"choose facts, game or changes": {"quickstart.seed", "TASK=chess"},
		"holds other files; choose":     {"quickstart.seed", "TASK=game"},
		"no-memory or no-curriculum":    {"quickstart.seed", "CONTROL=none"},
		"only TASK=changes has a":       {"quickstart.seed", "CONTROL=no-curriculum"},
		"choose outcome or question":    {"quickstart.seed", "CREDIT=none"},
	} {
		out := t.TempDir()
		if err := os.WriteFile(filepath.Join(out, c.file), []byte("1\n"), 0o644); err != nil {
			t.Fatal(err)
		}
		output, err := makeQuickstart(t, "--assume-old=build", "OUT="+out, c.variable).CombinedOutput()
		if entries, _ := os.ReadDir(out); err == nil || !bytes.Contains(output, []byte(want)) || len(entries) != 1 {
			t.Errorf("%s: want a refusal with %q; got %v, %d files and\n%s", c.variable, want, err, len(entries), output)
		}
	}
}
