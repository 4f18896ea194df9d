//go:build slow && linux

package e2e

import (
	"bytes"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

const cupsTasks = "../examples/cups/tasks.jsonl"

func guessACup(c simvllm.Call) string {
	return "<action>" + []string{"key", "nut"}[c.Seed%2] + "</action>"
}

func TestAFleetPlaysAnOwnEnvironmentAsOneProcessDoes(t *testing.T) {
	if out := run(t, "rollout", "data", "stats", cupsTasks); !strings.Contains(string(out), "cups tasks") {
		t.Errorf("%s", out)
	}
	t.Setenv("MEMROLL_FLEET_TOKEN", "a test's token")
	policy := httptest.NewServer(simvllm.New(simvllm.Options{Tokenizer: tokenizertest.New(t), Policy: guessACup}))
	defer policy.Close()
	common := []string{"run", "--tasks", cupsTasks, "--tokenizer", tokenizertest.Dir(t), "--policy", policy.URL, "--groups-per-batch", "2", "--group-size", "4"}
	alone, shared, address := filepath.Join(t.TempDir(), "alone"), filepath.Join(t.TempDir(), "shared"), freeAddress(t)
	run(t, "rollout", append(common, "--out", alone)...)
	start(t, "rollout", "worker", "--fleet", "nats://"+address)
	run(t, "rollout", append(common, "--out", shared, "--fleet", address)...)
	sameBatches(t, shared, alone, 2)
}

// A tiny model is taught to guess, so its groups have a signal.
func TestTheRealTrainerTakesAStepInAPythonClass(t *testing.T) {
	const class = "env.module=../examples/cups/cups.py:Cups"
	dir := t.TempDir()
	at := func(name string) string { return filepath.Join(dir, name) }
	for name, text := range map[string][]byte{
		"words.txt":      bytes.Repeat([]byte("<action>key</action> <action>nut</action> The goes What is under cup\n"), 50),
		"held-out.jsonl": []byte(`{"id": 1, "hidden": ["nut"], "ask": [1]}`),
	} {
		if err := os.WriteFile(at(name), text, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	settings := []string{"--config", "testdata/cups/config.yaml", "--set", class, "--tasks", cupsTasks}
	run(t, "memroll-trainer", "init", "--tasks", scripted.Tasks(t, 0, 1), "--out", at("random"), "--text", at("words.txt"), cupsTasks)
	model := teach(t, dir, settings, "60", guessACup)
	run(t, "grpo", append([]string{"train", "--model", model, "--batches", "2", "--eval-tasks", at("held-out.jsonl"), "--out", at("run")}, settings...)...)
	for _, command := range []string{"verify", "score"} {
		run(t, "grpo", command, at("run"))
	}
	if steps := updates(t, at("run")); len(steps) != 2 || steps[0].Skipped != "" || steps[0].LogprobGap > 1e-3 || steps[1].LogprobGap > 1e-3 {
		t.Errorf("updates: %+v", steps)
	}
	eval := []string{"eval", "--checkpoint", at("run"), "--tasks", at("held-out.jsonl"), "--out", at("eval")}
	if out, _ := program(t, "rollout", eval...).CombinedOutput(); !strings.Contains(string(out), "--set env.module=cups.py:Cups") {
		t.Errorf("with no class named: %s", out)
	}
	if out := run(t, "rollout", append(eval, "--set", class)...); !strings.Contains(string(out), "Mean reward") {
		t.Errorf("%s", out)
	}
}
