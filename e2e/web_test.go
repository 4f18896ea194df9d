//go:build slow && linux

package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

// A tiny model is taught to search and then to guess, so its groups have a signal.
func TestTheRealTrainerTakesAStepOnWebTasks(t *testing.T) {
	dir, w := t.TempDir(), scripted.NewWeb(t, 2)
	at := func(name string) string { return filepath.Join(dir, name) }
	if err := os.WriteFile(at("words.txt"), bytes.Repeat([]byte("<search>Ada0</search> <answer>Lima0</answer> <answer>Lima1</answer> https://corpus.invalid/Bo0\n"), 50), 0o644); err != nil {
		t.Fatal(err)
	}
	settings := []string{"--config", "testdata/web/config.yaml", "--set", "web.corpus=" + w.Corpus, "--tasks", w.Tasks}
	run(t, "memroll-trainer", "init", "--tasks", scripted.Tasks(t, 0, 1), "--out", at("random"), "--text", at("words.txt"), w.Tasks, w.Corpus, "testdata/web/act.tmpl")
	model := teach(t, dir, settings, "60", func(c simvllm.Call) string {
		if !strings.Contains(c.Prompt, "Found") {
			return "<search>Ada0</search>"
		}
		return "<answer>" + []string{"Lima0", "Lima1"}[c.Seed%2] + "</answer>"
	})

	summary := decode[struct {
		Ops map[string]struct{ Outcomes map[string]int }
	}](t, run(t, "grpo", append([]string{"train", "--model", model, "--batches", "2", "--out", at("run"), "--json"}, settings...)...))
	run(t, "grpo", "verify", at("run"))
	run(t, "grpo", "score", at("run"))
	steps := updates(t, at("run"))
	t.Logf("searches: %v; updates: %+v", summary.Ops["search"].Outcomes, steps)
	// The second batch was sampled from the first checkpoint.
	if summary.Ops["search"].Outcomes["applied"] < 32 || len(steps) != 2 || steps[0].Skipped != "" || steps[0].LogprobGap > 1e-3 || steps[1].LogprobGap > 1e-3 {
		t.Fail()
	}
}
