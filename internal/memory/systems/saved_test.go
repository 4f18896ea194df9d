package systems_test

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/memroll/memroll/internal/app/eval"
	"github.com/memroll/memroll/internal/memory/systems"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

func TestAnEvaluationBuildsEachSavedMemoryOnce(t *testing.T) {
	systems.WithDiary(t)
	ctx, interrupt := context.WithCancel(t.Context())
	var notes, ever atomic.Int32
	model, dir := t.TempDir(), t.TempDir()
	b := newBench(t, simvllm.Options{Weights: model, Policy: func(c simvllm.Call) string {
		if !strings.Contains(c.Prompt, "Note: ") || strings.Contains(c.Prompt, "An earlier question") {
			return "{}"
		}
		if notes.Add(1); ever.Add(1) == 2 {
			interrupt()
		}
		if strings.Contains(c.Prompt, scripted.Task(0).Documents[2].Text) {
			return "no JSON"
		}
		return "{}"
	}}, "eval.files="+scripted.Tasks(t, 0, 1), "eval.systems=memforest+recursive,memforest,memforest-emb,rag")
	run := func(ctx context.Context, weights string, settings ...string) (eval.Summary, error) {
		notes.Store(0)
		plan, err := eval.NewPlan(with(t, b.config, settings...), nil, nil)
		if err == nil {
			err = os.WriteFile(filepath.Join(model, "model.safetensors"), []byte(weights), 0o666)
		}
		if err != nil {
			t.Fatal(err)
		}
		return eval.Run(ctx, plan, dir, progress.NewDisplay(io.Discard))
	}
	if _, err := run(ctx, "old"); err == nil {
		t.Fatal("the interrupt was not reported")
	}

	// Three documents take four calls, as one is asked about twice. One call was done.
	s, err := run(t.Context(), "old")
	if err != nil || notes.Load() != 3 {
		t.Fatalf("%d calls to finish, %v", notes.Load(), err)
	}
	for _, name := range s.Order[:3] {
		r := s.Systems[name]
		if r.Cost.ReadingCalls != 4 || r.Cost.ReadingCallsPerQuestion != 2 || *r.Unparsed != (eval.Unparsed{Reading: 1}) || r.Memories != s.Systems["memforest"].Memories {
			t.Errorf("%s: %+v, %+v in %s", name, r.Cost, r.Unparsed, r.Memories)
		}
	}
	printed := s.Text("")
	if s.Systems["memforest"].Cost.AnsweringCallsPerQuestion != 1 || strings.Count(printed, "1 in reading and 0 in answering") != 3 {
		t.Errorf("printed:\n%s", printed)
	}
	folder := filepath.Join(dir, s.Systems["memforest"].Memories)
	files, _ := filepath.Glob(filepath.Join(folder, "*.db*"))
	if saved, _ := os.ReadFile(files[0]); len(files) != 1 || bytes.Contains(saved, []byte("An earlier question")) {
		t.Errorf("+recursive left a trace in %v", files)
	}

	left := filepath.Join(folder, ".killed.db.1.partial")
	if err := os.WriteFile(left, nil, 0o666); err != nil {
		t.Fatal(err)
	}
	for _, tc := range []struct {
		weights, setting string
		notes, reused    int // each of the four rows has two answers
	}{
		{"old", "policy.concurrency=3", 0, 8},
		{"old", "systems.memforest.beam=7", 0, 2},
		{"old", "eval.temperature=0.1", 0, 0},
		{"old", "systems.calls.max_tokens=99", 4, 2},
		{"old", "systems.random_retrieval=true", 4, 0},
		{"old", "eval.repeats=2", 4, 8},
		{"new", "eval.repeats=1", 4, 0},
	} {
		again, err := run(t.Context(), tc.weights, tc.setting)
		if err != nil || int(notes.Load()) != tc.notes || again.Reused != tc.reused || again.Systems["memforest"].Cost.ReadingCalls != 4 {
			t.Errorf("%+v: %d calls to build, %d answers reused, %v", tc, notes.Load(), again.Reused, err)
		}
	}
	if _, err := os.Stat(left); err == nil {
		t.Error("a killed run's copy was kept")
	}
}
