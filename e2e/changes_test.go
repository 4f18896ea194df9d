//go:build slow && unix

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/testkit/testenv"
)

// cutDownClone returns a clone whose TASK=changes takes a few steps on a few tasks.
func cutDownClone(t *testing.T) string {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	root, err := filepath.Abs("..")
	must(err)
	entries, err := os.ReadDir(root)
	must(err)
	clone := t.TempDir()
	for _, e := range entries {
		if name := e.Name(); name != "quickstart" && name != "bin" && name != ".git" {
			must(os.Symlink(filepath.Join(root, name), filepath.Join(clone, name)))
		}
	}
	must(os.Symlink(bin, filepath.Join(clone, "bin")))
	must(os.CopyFS(filepath.Join(clone, "quickstart"), os.DirFS(filepath.Join(root, "quickstart"))))
	for file, cuts := range map[string]map[string]string{
		"task.sh":     {`--tasks \d+`: "--tasks 24", `--steps \d+`: "--steps 120", `until_batch=\d+`: "until_batch=1"},
		"config.yaml": {`batches: \d+`: "batches: 2", `groups_per_batch: \d+`: "groups_per_batch: 2"},
	} {
		path := filepath.Join(clone, "quickstart", "changes", file)
		text := contents(path)
		for pattern, less := range cuts {
			text = regexp.MustCompile(pattern).ReplaceAllString(text, less)
		}
		must(os.WriteFile(path, []byte(text), 0o644))
	}
	return clone
}

func TestTheQuickstartOfChangesTakesItsStagesAndEndsWithAnAblation(t *testing.T) {
	clone, out := cutDownClone(t), filepath.Join(t.TempDir(), "Ada's changes")
	cmd := exec.Command(filepath.Join(clone, "quickstart", "run.sh"))
	cmd.Env = append(os.Environ(), "TASK=changes", "SEED=3", "OUT="+out, "MEMROLL_PYTHON="+testenv.Python(t))
	output, err := cmd.CombinedOutput()
	if t.Logf("%s", output); err != nil {
		t.Fatal(err)
	}

	folder := filepath.Join(out, "grpo")
	run(t, "grpo", "verify", folder)
	var stages []int
	for line := range strings.Lines(strings.TrimSpace(contents(filepath.Join(folder, "metrics.jsonl")))) {
		stages = append(stages, decode[struct{ Stage int }](t, []byte(line)).Stage)
	}
	if !slices.Equal(stages, []int{1, 2}) {
		t.Errorf("the batches' stages are %v", stages)
	}
	for line := range strings.Lines(strings.TrimSpace(contents(filepath.Join(out, "eval.jsonl")))) {
		if !strings.Contains(line, " moved to ") || !strings.Contains(line, "forget ") {
			t.Fatalf("a held-out task lacks one of the events: %s", line)
		}
	}

	type share struct{ Value float64 }
	ablation := decode[struct {
		Systems map[string]struct {
			Net        float64
			Forgetting struct{ Kept share }
		}
	}](t, []byte(contents(filepath.Join(out, "ablations", "grpo", "summary.json")))).Systems
	for _, variant := range []string{"no-update", "no-delete"} {
		net := regexp.QuoteMeta(fmt.Sprintf("%+.1f [", 100*ablation[variant].Net))
		if !regexp.MustCompile(`(?m)^ +` + variant + ` +full .* ` + net).Match(output) {
			t.Errorf("the output lacks the fall of %s", variant)
		}
	}
	if report := filepath.Join(folder, "report.html"); !strings.HasSuffix(string(output), report+"\n") || contents(report) == "" {
		t.Errorf("the output does not end by naming %s", report)
	}

	// The comparison's table reads the same files of three runs, for which this one stands in.
	for link, target := range map[string]string{
		"grpo-question": "grpo", "grpo-no-curriculum": "grpo", "ablations/grpo-question": "grpo", "ablations/grpo-no-curriculum": "grpo",
		"warm-eval": "ablations/grpo",
	} {
		if err := os.Symlink(target, filepath.Join(out, link)); err != nil {
			t.Fatal(err)
		}
	}
	table, err := program(t, "python", "../quickstart/changes/credit_table.py", out, out).CombinedOutput()
	after := decode[struct {
		After float64 `json:"eval_after"`
	}](t, []byte(contents(filepath.Join(folder, "summary.json")))).After
	want := fmt.Sprintf("question credit %.3f ± 0.000 never %.3f ± 0.000 %.3f ± 0.000 %.3f ± 0.000",
		after, 0-ablation["no-update"].Net, 0-ablation["no-delete"].Net, ablation["full"].Forgetting.Kept.Value)
	if err != nil || !strings.Contains(strings.Join(strings.Fields(string(table)), " "), want) {
		t.Errorf("got %v and\n%s\nwant the row %s", err, table, want)
	}
}
