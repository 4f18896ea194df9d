//go:build slow

package e2e

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/memroll/memroll/internal/app/eval"
)

// negate copies a model of 32-bit weights with the sign of every third one turned.
func negate(t *testing.T, from, to string) {
	if err := os.CopyFS(to, os.DirFS(from)); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(to, "model.safetensors")
	weights, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for i := 8 + int(binary.LittleEndian.Uint64(weights)) + 3; i < len(weights); i += 12 {
		weights[i] ^= 0x80
	}
	if err := os.WriteFile(path, weights, 0o666); err != nil {
		t.Fatal(err)
	}
}

// Two random models write different nonsense, which shows whose weights wrote a record.
func TestEvalLoadsCheckpointsOnTheLocalServerAndSurvivesAKill(t *testing.T) {
	dir := t.TempDir()
	at := func(name string) string { return filepath.Join(dir, name) }
	run(t, "rollout", "data", "synth", "--preset", "tiny", "--tasks", "12", "--out", at("tasks.jsonl"))
	run(t, "memroll-trainer", "init", "--tasks", at("tasks.jsonl"), "--out", at("1"))
	negate(t, at("1"), at("2"))
	args := func(out string, more ...string) []string {
		return append([]string{
			"eval", "--config", "../quickstart/config.yaml", "--set", "env.templates=../quickstart/templates", "--set", "sampling.max_tokens=4",
			"--tasks", at("tasks.jsonl"), "--concurrency", "1", "--json", "--out", at(out),
		}, more...)
	}
	completions := func(out string, r *eval.System) (all []string) {
		records, err := os.ReadFile(filepath.Join(at(out), r.Answers))
		if err != nil {
			t.Fatal(err)
		}
		for line := range bytes.Lines(records) {
			for _, step := range decode[struct{ Value struct{ Steps []eval.Step } }](t, line).Value.Steps {
				all = append(all, step.Completion)
			}
		}
		slices.Sort(all)
		return all
	}

	both := args("both", "--checkpoint", at("1"), at("2"))
	victim := start(t, "rollout", both...)
	await(t, "two answers", victim, func() bool {
		files, _ := filepath.Glob(at("both/answers/*.jsonl"))
		return slices.ContainsFunc(files, func(file string) bool {
			records, _ := os.ReadFile(file)
			return bytes.Count(records, []byte(`"memory":`)) > 1
		})
	})
	victim.kill()

	s := decode[eval.Summary](t, run(t, "rollout", both...))
	if s.Reused == 0 || s.Systems["crud@1"].Scored != 12 || s.Systems["crud@2"].Scored != 12 {
		t.Fatalf("%d reused: %+v", s.Reused, s.Systems)
	}
	served := decode[eval.Summary](t, run(t, "rollout", args("served", "--model", at("2"))...)).Systems["crud"]
	first, second := completions("both", s.Systems["crud@1"]), completions("both", s.Systems["crud@2"])
	if want := completions("served", served); !slices.Equal(second, want) || slices.Equal(first, want) {
		t.Errorf("checkpoint 1 wrote %q\ncheckpoint 2 wrote %q\nserved directly, it writes %q", first, second, want)
	}
	if served.Answers != s.Systems["crud@2"].Answers {
		t.Errorf("the same weights have two names: %v and %v", served.Settings, s.Systems["crud@2"].Settings)
	}
}
