package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"regexp"
	"strconv"

	"github.com/memroll/memroll/bench/internal/workload"
	"github.com/memroll/memroll/internal/platform/child"
)

// The rows in this file run real models.

const smallModel = "HuggingFaceTB/SmolLM2-135M-Instruct"

func realPrefillRow(b *bench) []figure {
	fmt.Fprintln(os.Stderr, "loading", smallModel)
	_ = os.Setenv("MEMROLL_PYTHON", b.python) // the name is valid
	server, err := child.Start("the local server", nil, "serve", "--model", smallModel, "--port", "0")
	if b.failed(err) {
		return nil
	}
	defer server.Stop()
	url, err := server.URL(b.ctx)
	if b.failed(err) {
		return nil
	}
	type outcome struct{ counted, simulated, seconds float64 }
	// Two chunks, and about a quarter of the usual chunk and memory.
	shared, last := layouts(scenario{
		name: "a real model", groups: 1, inFlight: 16, tasks: taskFile{documents: 14, questions: 1},
		settings: []string{"env.chunk_documents=7", "sampling.max_tokens=512"},
		servers: serverSpec{Tokenizer: smallModel, Real: url, Options: workload.Options{
			Replies: workload.Replies{Scratchpad: 38, Query: 3, Entry: 8}, CacheTokens: workload.CacheTokens,
		}},
	}, func(s scenario) outcome {
		before := b.prefilled(url)
		r := b.run(s)
		return outcome{b.prefilled(url) - before, float64(r.Read.Prefilled), r.wall.Seconds()}
	})
	return []figure{
		note("fewer tokens prefilled by SmolLM2-135M than with `chunk-last`, by its server's counters", "%.2f × (%.0f against %.0f)", last.counted/shared.counted, shared.counted, last.counted),
		note("less time to prefill", "%.2f × (%.1f against %.1f s)", last.seconds/shared.seconds, shared.seconds, last.seconds),
		note("the simulated cache's count of the same prompts", "%.0f and %.0f", shared.simulated, last.simulated),
	}
}

var cacheCounter = regexp.MustCompile(`(?m)^vllm:prefix_cache_(queries|hits)_total\S* (\S+)$`)

// prefilled returns how many prompt tokens a server has not found in its cache so far.
func (b *bench) prefilled(url string) (tokens float64) {
	text, err := get(url + "/metrics")
	counters := cacheCounter.FindAllStringSubmatch(string(text), -1)
	if len(counters) != 2 && b.err == nil {
		b.err = errors.Join(fmt.Errorf("%s/metrics gave no counters of the prefix cache", url), err)
	}
	for _, c := range counters {
		if c[1] == "hits" {
			tokens -= number(c[2])
		} else {
			tokens += number(c[2])
		}
	}
	return tokens
}

// number is NaN, which meets no target, for what is not one.
func number(text string) float64 {
	n, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return math.NaN()
	}
	return n
}

var trainerOutput = regexp.MustCompile(`(?s)loss (\S+).*loss (\S+).*ratio (\S+); gradients differ by (\S+)`)

func trainerRow(b *bench) []figure {
	const script = "trainer/benchmarks/shared_prefix.py"
	fmt.Fprintln(os.Stderr, script)
	output, _, err := execute(b.ctx, b.python, script, "--set", "micro_batch_tokens=24576")
	if b.failed(err) {
		return nil
	}
	fmt.Fprint(os.Stderr, output)
	m := trainerOutput.FindStringSubmatch(output)
	if m == nil {
		b.err = fmt.Errorf("%s printed no result", script)
		return nil
	}
	loss, ratio, gradient := math.Abs(number(m[1])-number(m[2])), number(m[3]), number(m[4])
	return []figure{
		note("trainer step, shared prefixes against plain rows", "%.2f × faster", ratio).wants("at least 2.5 ×", ratio >= 2.5),
		note("difference in loss, and in gradients relative to their norm", "%.0e and %.0e", loss, gradient).wants("rounding: under 1e-04", max(loss, gradient) < 1e-4),
	}
}
