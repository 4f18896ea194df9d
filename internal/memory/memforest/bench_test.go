package memforest

import (
	"context"
	"path/filepath"
	"testing"
	"time"

	"github.com/memroll/memroll/datasets"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/memforest/foresttest"
	"github.com/memroll/memroll/internal/testkit/testenv"
)

// BenchmarkIngestWithSimulatedLatency writes a real LongMemEval history to a
// file, one call at a time and then concurrently. The model is scripted: each
// call takes a fixed time, however many are in flight.
func BenchmarkIngestWithSimulatedLatency(b *testing.B) {
	const latency = 50 * time.Millisecond
	set := must(datasets.Open(testenv.Data(b, "longmemeval/longmemeval_s_cleaned_single.json"), datasets.Options{}))(b)
	defer set.Close()
	history := must(set.Task(0))(b).Documents
	m := ask.Models{Embedder: embed.Lexical(0), Model: ask.Func(func(_ context.Context, c ask.Call) (ask.Reply, error) {
		done := time.After(latency)
		reply := foresttest.Reply(c.Prompt.String())
		<-done
		return ask.Reply{Text: reply}, nil
	})}
	ingest := func(concurrency int) (*Forest, float64) {
		settings, began := defaults(), time.Now()
		settings.Concurrency = concurrency
		f := must(Create(b.Context(), filepath.Join(b.TempDir(), "f.db"), settings))(b)
		defer f.Close()
		must(f.Add(b.Context(), history))(b)
		must(f.Process(b.Context(), m))(b)
		return f, time.Since(began).Seconds()
	}
	for b.Loop() {
		serial, slow := ingest(1)
		concurrent, fast := ingest(defaults().Concurrency)
		if dump(serial) != dump(concurrent) || serial.Cost() != concurrent.Cost() {
			b.Fatal("the two forests differ")
		}
		n := concurrent.Counts()
		for unit, value := range map[string]float64{
			"ns/op": 0, "serial-s": slow, "concurrent-s": fast, "x-faster": slow / fast,
			"turns": float64(n.Turns), "facts": float64(n.Facts), "calls": float64(n.Cost.Calls),
		} {
			b.ReportMetric(value, unit)
		}
	}
}
