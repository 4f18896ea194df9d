package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"regexp"
	"strconv"
	"strings"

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

// A trainerStep is what trainer/benchmarks/step.py prints.
type trainerStep struct {
	Seconds       float64 `json:"seconds"`
	TRLSeconds    float64 `json:"trl_seconds"`
	LossError     float64 `json:"loss_error"`
	GradientError float64 `json:"gradient_error"`
}

func (s trainerStep) ratio() float64 { return s.TRLSeconds / s.Seconds }

func (s trainerStep) figure(what string) figure {
	return note(what, "%.2f × faster (%.1f against %.1f s)", s.ratio(), s.Seconds, s.TRLSeconds)
}

func (b *bench) trainerStep(args ...string) (step trainerStep) {
	// A micro-batch holds the whole group.
	args = append([]string{"trainer/benchmarks/step.py", "--set=micro_batch_tokens=24576"}, args...)
	fmt.Fprintln(os.Stderr, strings.Join(args, " "))
	output, _, err := execute(b.ctx, append([]string{b.python}, args...)...)
	if b.failed(err) {
		return step
	}
	if err := json.Unmarshal([]byte(resultLine.FindString(output)), &step); err != nil {
		b.err = fmt.Errorf("%s printed no result: %w", args[0], err)
	}
	return step
}

var resultLine = regexp.MustCompile(`(?m)^\{"seconds".*\}$`)

func trainerRow(b *bench) []figure {
	// Layers are alike, so one gives the ratio of many. The model is an eighth as wide as Qwen3-8B, so rows
	// of an eighth the length give attention the share of the work that it has there.
	long := b.trainerStep("--layers=1")
	reading, answering := b.trainerStep("--shorten=8"), b.trainerStep("--shorten=8", "--phase=answering")
	// The paper's episode reads seven chunks, and its Table 6 counts 10.9 steps in all.
	episode := trainerStep{
		Seconds:    7*reading.Seconds + 4*answering.Seconds,
		TRLSeconds: 7*reading.TRLSeconds + 4*answering.TRLSeconds,
	}
	loss := max(long.LossError, reading.LossError, answering.LossError)
	gradient := max(long.GradientError, reading.GradientError, answering.GradientError)
	return []figure{
		long.figure("trainer step on a group that reads a chunk, against TRL's").wants("at least 3.5 ×", long.ratio() >= 3.5),
		reading.figure("the same, with the rows scaled down as the model is").wants("at least 3.5 ×", reading.ratio() >= 3.5),
		answering.figure("scaled, on a group that answers and so shares little"),
		note("scaled, for an episode of 7 reading and 4 answering steps", "%.2f × faster", episode.ratio()),
		note("difference in loss, and in gradients relative to their norm", "%.0e and %.0e", loss, gradient).wants("rounding: under 1e-04", max(loss, gradient) < 1e-4),
	}
}
