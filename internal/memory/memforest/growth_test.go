//go:build unix

package memforest

import (
	"context"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/memroll/memroll/datasets"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/memforest/foresttest"
	"github.com/memroll/memroll/internal/testkit/testenv"
	"github.com/memroll/memroll/task"
)

func cpuSeconds(t tester) float64 {
	var usage syscall.Rusage
	must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))(t)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}

// retold returns a history in other words and another year: each letter moves
// on in the alphabet. It is as much work as the original and repeats none of it.
func retold(history []task.Document, shift int) (turns []task.Document) {
	for _, d := range history {
		d.Session, d.Time = fmt.Sprint(shift, "/", d.Session), d.Time.AddDate(shift, 0, 0)
		d.Text = strings.Map(func(r rune) rune {
			for _, a := range "aA" {
				if a <= r && r < a+26 {
					return a + (r-a+rune(shift))%26
				}
			}
			return r
		}, d.Text)
		turns = append(turns, d)
	}
	return turns
}

// BenchmarkGrowth gives the CPU time of writing ten LongMemEval histories to one
// file, over the mean of writing each to a file of its own. The model is
// scripted, and its time is included. One domain for all facts is the worst
// case for scenes.
func BenchmarkGrowth(b *testing.B) {
	set := must(datasets.Open(testenv.Data(b, "longmemeval/longmemeval_s_cleaned_single.json"), datasets.Options{}))(b)
	defer set.Close()
	history := must(set.Task(0))(b).Documents
	for _, domains := range []string{"many domains", "one domain"} {
		m := ask.Models{Embedder: embed.Lexical(0), Model: ask.Func(func(_ context.Context, c ask.Call) (ask.Reply, error) {
			reply := foresttest.Reply(c.Prompt.String())
			if domains == "one domain" {
				reply = strings.ReplaceAll(reply, `"domains":`, `"attributes":`)
			}
			return ask.Reply{Text: reply}, nil
		})}
		b.Run(domains, func(b *testing.B) {
			ingest := func(turns []task.Document) (seconds float64, facts int) {
				runtime.GC()
				began := cpuSeconds(b)
				f := must(Create(b.Context(), filepath.Join(b.TempDir(), "f.db"), defaults()))(b)
				defer f.Close()
				must(f.Add(b.Context(), turns))(b)
				must(f.Process(b.Context(), m))(b)
				return cpuSeconds(b) - began, len(f.facts)
			}
			for b.Loop() {
				var all []task.Document
				var short float64
				for shift := range 10 {
					turns := retold(history, shift)
					seconds, _ := ingest(turns)
					all, short = append(all, turns...), short+seconds/10
				}
				long, facts := ingest(all)
				for unit, value := range map[string]float64{
					"ns/op": 0, "short-cpu-s": short, "long-cpu-s": long, "x-cpu": long / short, "turns": float64(len(all)), "facts": float64(facts),
				} {
					b.ReportMetric(value, unit)
				}
			}
		})
	}
}
