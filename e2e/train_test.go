//go:build slow && linux

package e2e

import (
	"bytes"
	"fmt"
	"maps"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

type update struct {
	Batch      int
	Skipped    string
	LogprobGap float64 `json:"logprob_gap"`
}

func updates(t *testing.T, dir string) (all []update) {
	text, _ := os.ReadFile(filepath.Join(dir, "trainer.jsonl"))
	for line := range bytes.Lines(text) {
		all = append(all, decode[update](t, line))
	}
	return all
}

// With MEMROLL_VLLM_URL, the step is of full weights and goes through that vLLM.
func TestAStepOnARealModelChangesTheServedLogprobsToTheTrainers(t *testing.T) {
	url, rank := os.Getenv("MEMROLL_VLLM_URL"), "0"
	if url == "" {
		url, rank = serve(t, "--model", smallModel), "8"
	}
	out := filepath.Join(t.TempDir(), "run")
	summary := decode[struct {
		ServedAs string `json:"served_as"`
	}](t, run(t, "grpo", "train", "--config", "cpu", "--policy", url, "--tasks", scripted.Tasks(t, 0, 1), "--out", out, "--json",
		"--batches", "2", "--groups-per-batch", "1", "--group-size", "8",
		// A model this small can copy an answer, and will sometimes copy the wrong one.
		"--set", "env.templates=testdata/choose", "--set", "env.extra_answer_tries=0", "--set", "sampling.max_tokens=12",
		"--set", "trainer.lora_rank="+rank, "--set", "trainer.lora_learning_rate=1e-4", "--set", "trainer.learning_rate=1e-5",
		"--set", "trainer.gradient_checkpointing=false"))
	run(t, "grpo", "verify", out)

	gap := decode[struct{ Base, Checkpoint float64 }](t, run(t, "python", "served_logprobs.py", url, summary.ServedAs, smallModel, filepath.Join(out, "checkpoints", "2")))
	steps := updates(t, out)
	t.Logf("served logprobs are up to %+v away; updates: %+v", gap, steps)
	if gap.Checkpoint > 1e-3 || gap.Base < 1e-2 {
		t.Errorf("the server is %v from the checkpoint and %v from the base model", gap.Checkpoint, gap.Base)
	}
	// The second batch was sampled from the first checkpoint.
	if len(steps) != 2 || steps[0].Skipped != "" || steps[0].LogprobGap > 1e-3 || steps[1].LogprobGap > 1e-3 {
		t.Errorf("updates: %+v", steps)
	}
}

// childRunning returns the id of p's child that runs a subcommand of the trainer.
func childRunning(p *process, subcommand string) int {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", p.Process.Pid))
	for _, list := range lists {
		ids, _ := os.ReadFile(list)
		for id := range strings.FieldsSeq(string(ids)) {
			if command, _ := os.ReadFile("/proc/" + id + "/cmdline"); bytes.Contains(command, []byte("\x00"+subcommand+"\x00")) {
				n, _ := strconv.Atoi(id)
				return n
			}
		}
	}
	return 0
}

func alive(pid int) bool {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return err == nil && !bytes.Contains(status, []byte("State:\tZ"))
}

// warmModel makes a tiny model that answers well enough for groups to have a signal.
func warmModel(t *testing.T, dir string, settings []string) string {
	at := func(name string) string { return filepath.Join(dir, name) }
	run(t, "rollout", "data", "synth", "--preset", "tiny", "--tasks", "100", "--out", at("tasks.jsonl"))
	templates, _ := filepath.Glob("../quickstart/templates/*.tmpl")
	run(t, "memroll-trainer", append([]string{"init", "--tasks", at("tasks.jsonl"), "--out", at("random"), "--text"}, templates...)...)
	return teach(t, dir, append([]string{"--groups", "8"}, settings...), "80", func(c simvllm.Call) string {
		return "<answer>" + []string{"lima", "oslo", "cairo", "tokyo", "paris", "rome", "delhi", "quito"}[c.Seed%8] + "</answer>"
	})
}

// teach returns the model in dir/random after some steps on the rollouts of a scripted policy.
func teach(t *testing.T, dir string, settings []string, steps string, policy func(simvllm.Call) string) string {
	at := func(name string) string { return filepath.Join(dir, name) }
	teacher := httptest.NewServer(simvllm.New(simvllm.Options{Missing: []string{"/tokenize"}, Policy: policy}))
	defer teacher.Close()
	run(t, "rollout", append([]string{"run", "--api", "chat", "--policy", teacher.URL, "--tokenizer", at("random"), "--out", at("teacher")}, settings...)...)
	run(t, "grpo", "export", at("teacher"), "--format", "sft", "--min-reward", "0", "--out", at("demos.jsonl"))
	run(t, "memroll-trainer", "sft", "--model", at("random"), "--data", at("demos.jsonl"), "--steps", steps, "--learning-rate", "5e-3", "--threads", "1", "--out", at("warm"))
	return at("warm")
}

func TestAfterKillingEachProcessTheWeightsHoldEveryBatchOnce(t *testing.T) {
	const batches = 20
	dir := t.TempDir()
	out := filepath.Join(dir, "run")
	settings := []string{"--config", "../quickstart/config.yaml", "--set", "env.templates=../quickstart/templates", "--tasks", filepath.Join(dir, "tasks.jsonl"), "--groups-per-batch", "4"}
	command := append([]string{"train", "--model", warmModel(t, dir, settings), "--batches", fmt.Sprint(batches), "--out", out,
		"--set", "trainer.optimizer_every=3", "--set", "train.placement=colocated", "--wandb", "kills"}, settings...)
	t.Setenv("WANDB_MODE", "offline")
	t.Setenv("WANDB_ERROR_REPORTING", "false")

	// Each dies at another point of the cycle, with batches since the last optimizer state.
	for _, c := range []struct{ victim, once, message string }{
		{"grpo", "checkpoints/2", ""},
		{"train", "batches/000006.arrow", "grpo: the trainer ended (signal: killed)"},
		{"serve", "checkpoints/11", "restart 1 of 3: the server local ended (signal: killed)"},
	} {
		p := start(t, "grpo", command...)
		await(t, c.once, p, func() bool { return count(out, c.once) > 0 })
		children := map[string]int{"train": childRunning(p, "train"), "serve": childRunning(p, "serve"), "track": childRunning(p, "track")}
		if children["train"] == 0 || children["serve"] == 0 || children["track"] == 0 {
			t.Fatalf("children: %v\n%s", children, p)
		}
		// The run outlives only its server. If that came back with old weights, their logprobs would show below.
		if c.victim == "grpo" {
			p.kill()
		} else if _ = syscall.Kill(children[c.victim], syscall.SIGKILL); (p.wait() == nil) != (c.victim == "serve") || !strings.Contains(p.String(), c.message) {
			t.Fatalf("after killing %s:\n%s", c.victim, p)
		}
		await(t, "the children to end", p, func() bool { return !slices.ContainsFunc(slices.Collect(maps.Values(children)), alive) })
	}
	verdict := decode[struct {
		Groups   int
		SetAside int `json:"set_aside"`
	}](t, run(t, "grpo", "verify", out, "--json"))
	moved := 0
	for i, u := range updates(t, out) {
		if u.Batch != i+1 || u.LogprobGap > 1e-3 {
			t.Errorf("line %d of trainer.jsonl is %+v", i+1, u)
		}
		if u.Skipped == "" {
			moved++
		}
	}
	if verdict.Groups != 4*batches || verdict.SetAside != 0 || moved < batches/2 {
		t.Errorf("%+v; %d batches moved the weights", verdict, moved)
	}

	wantEachStepOnce(t, out, batches)

	// The same batches, trained on once each by a trainer that nothing disturbs.
	calm := filepath.Join(dir, "calm")
	_ = os.RemoveAll(filepath.Join(out, "wandb")) // it has links to files outside
	if err := os.CopyFS(calm, os.DirFS(out)); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"checkpoints", "optimizer", "trainer.jsonl", "trainer.run.json", "control.json"} {
		_ = os.RemoveAll(filepath.Join(calm, name))
	}
	run(t, "memroll-trainer", "train", calm)
	weights := fmt.Sprintf("checkpoints/%d/model.safetensors", batches)
	got, _ := os.ReadFile(filepath.Join(out, weights))
	if want, _ := os.ReadFile(filepath.Join(calm, weights)); len(got) == 0 || !bytes.Equal(got, want) {
		t.Errorf("%s differs from an undisturbed trainer's", weights)
	}
}

func wantEachStepOnce(t *testing.T, out string, batches int) {
	var all []int
	for batch := range batches {
		all = append(all, batch+1)
	}
	steps := decode[map[string][]int](t, run(t, "python", "../trainer/tests/track/tracked_steps.py", out))
	for _, tracker := range []string{"tensorboard ", "wandb "} {
		for tag, want := range map[string][]int{"rollout/reward": all, "ops/create/per_step": all, "trainer/rows": all, "samples/best": {1, 10, 20}} {
			if got := steps[tracker+tag]; !slices.Equal(got, want) {
				t.Errorf("%s%s has the steps %v, want %v", tracker, tag, got, want)
			}
		}
	}
}
