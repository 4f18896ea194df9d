package workload_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/memroll/memroll/bench/internal/workload"
	"github.com/memroll/memroll/datasets"
	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/app/sample"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/task"
)

const groups, replicas = 4, 4

// tasks have five chunks of 2,048 tokens, in words of one token each.
func tasks(t *testing.T) (path string, words []string) {
	vocabulary := strings.Fields("the of and to in is was that for it as with on by at from who what when where born city film name")
	random := rand.New(rand.NewPCG(1, 2))
	var file bytes.Buffer
	for n := range groups {
		one := task.Task{ID: fmt.Sprint(n), Questions: []task.Question{{ID: "q", Text: fmt.Sprint("Is it ", n, "?"), Answers: []string{"yes"}}}}
		for d := range 20 {
			var text strings.Builder
			for range 500 {
				text.WriteString(" " + vocabulary[random.IntN(len(vocabulary))])
			}
			one.Documents = append(one.Documents, task.Document{ID: fmt.Sprint(d), Text: text.String()})
		}
		if err := datasets.Write(&file, one); err != nil {
			t.Fatal(err)
		}
		words = append(words, workload.Words(one)...)
	}
	path = filepath.Join(t.TempDir(), "tasks.jsonl")
	if err := os.WriteFile(path, file.Bytes(), 0o666); err != nil {
		t.Fatal(err)
	}
	return path, words
}

type counts struct {
	workload.Report
	sample.Summary
	allocations int
}

func play(t *testing.T, layout env.Layout) counts {
	path, words := tasks(t)
	cluster := workload.New(tokenizertest.New(t), words, workload.Options{
		Replicas: replicas, Replies: workload.Replies{Scratchpad: 30, Query: 15, Entry: 15}, CacheTokens: workload.CacheTokens,
		Traced: groups, EmbedLatency: 10 * time.Millisecond,
	})
	serve := func(h http.Handler) string {
		s := httptest.NewServer(h)
		t.Cleanup(s.Close)
		return s.URL
	}
	c := config.Default()
	c.Tasks.Files, c.Policy.Tokenizer, c.Embedder.URL = []string{path}, tokenizertest.Dir(t), serve(cluster.Embedder)
	c.Env.Layout, c.Env.ChunkTokens, c.Env.TopK = layout, 2048, 3
	// So small that callers queue, and a batch often has no room for all texts of the last.
	c.Embedder.BatchSize, c.Embedder.Concurrency = 16, 2
	for _, h := range cluster.Policy {
		c.Policy.URLs = append(c.Policy.URLs, serve(h))
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	summary, err := sample.Run(t.Context(), c, filepath.Join(t.TempDir(), "run"), progress.NewDisplay(io.Discard))
	if err != nil {
		t.Fatal(err)
	}
	runtime.ReadMemStats(&after)
	return counts{cluster.Report(), summary, int(after.Mallocs - before.Mallocs)}
}

// These counts stand for the benchmark's times, which a test cannot rely on.
func TestCounts(t *testing.T) {
	got := play(t, env.SharedPrefix)
	steps := got.Summary.Steps

	t.Run("one policy request for each step", func(t *testing.T) {
		if got.Steps != steps {
			t.Errorf("%d requests for %d steps", got.Steps, steps)
		}
	})
	t.Run("one embedding round trip before a step", func(t *testing.T) {
		if most := steps - got.Trajectories; got.RoundTrips != 1 || got.EmbedCalls >= most {
			t.Errorf("%d calls in a row for one step, and %d calls for the %d steps that search", got.RoundTrips, got.EmbedCalls, most)
		}
	})
	// Only a deliberate change to the prompts or the workload may change this number.
	t.Run("the same seeds give the same prompts as ever", func(t *testing.T) {
		var digest uint64
		for seed, prompt := range got.Prompts {
			digest += (uint64(seed) | 1) * prompt
		}
		if digest != 0xf5ae9d8657a8cee1 || len(got.Prompts) != steps {
			t.Errorf("the digest of %d prompts is %#x", len(got.Prompts), digest)
		}
	})
	t.Run("each text is embedded once", func(t *testing.T) {
		// A trajectory's last Read is never searched with.
		if want := got.Ops["create"].Count + got.Ops["read"].Count - got.Trajectories; got.EmbeddedTexts != want {
			t.Errorf("%d texts embedded, want %d", got.EmbeddedTexts, want)
		}
	})
	t.Run("a shared prefix is prefilled once, on one replica", func(t *testing.T) {
		const block = 16
		if prefilled, most := got.Read.Prefilled+got.Answer.Prefilled, int(got.DistinctPromptTokens)+block*steps; prefilled > most {
			t.Errorf("%d tokens prefilled, want at most %d", prefilled, most)
		}
		if slices.Max(got.StepsByReplica) == steps {
			t.Errorf("one replica took every step: %v", got.StepsByReplica)
		}
	})
	t.Run("the default layout prefills less than chunk-last", func(t *testing.T) {
		if last := play(t, env.ChunkLast); float64(last.Read.Prefilled) < 4.5*float64(got.Read.Prefilled) {
			t.Errorf("%d tokens against %d, want 4.5 times fewer", got.Read.Prefilled, last.Read.Prefilled)
		} else {
			t.Logf("%d tokens against %d", got.Read.Prefilled, last.Read.Prefilled)
		}
	})
	t.Run("allocations, with the servers' and start-up", func(t *testing.T) {
		const most = 650
		if each := got.allocations / steps; each > most {
			t.Errorf("%d for each step, want at most %d", each, most)
		} else {
			t.Logf("%d for each step", each)
		}
	})
}
