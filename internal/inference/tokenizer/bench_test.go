//go:build unix

package tokenizer_test

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/testkit/testenv"
)

// wikipedia returns the sentences of HotpotQA's sample as one text.
func wikipedia(b *testing.B) string {
	var text strings.Builder
	for _, s := range stringsIn(b, testenv.Data(b, "hotpotqa/hotpot_dev_distractor_sample.json")) {
		if len(s) > 40 {
			text.WriteString(s)
		}
	}
	return text.String()
}

// cpuTime keeps the rates comparable on a busy machine.
func cpuTime() time.Duration {
	var usage syscall.Rusage
	must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func BenchmarkQwen3(b *testing.B) {
	tok, text := must(tokenizer.New(published(b, "qwen3"))), wikipedia(b)
	word := strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r < 'a' || r > 'z' }), "")
	var ids []int32
	encode := func(text string) int {
		ids = tok.Encode(ids[:0], text, nil)
		return len(ids)
	}
	for _, c := range []struct {
		name string
		run  func() int
	}{
		{"Encode", func() int { return encode(text) }},
		{"EncodeFromEmptyCache", func() int { tok.ForgetWords(); return encode(text) }},
		{"EncodeOneHugeWord", func() int { return encode(word) }},
		{"EncodePrefix", func() int { ids, _ := tok.EncodePrefix(text, nil); return len(ids) }},
		{"Count", func() int { return tok.Count(text) }},
		{"Ends", func() int { return len(tok.Ends(text)) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			tokens, start := 0, cpuTime()
			for b.Loop() {
				tokens += c.run()
			}
			b.ReportMetric(float64(tokens)/(cpuTime()-start).Seconds(), "tokens/s")
		})
	}
	b.Run("HuggingFace", func(b *testing.B) {
		path := write(b, filepath.Join(b.TempDir(), "tokenizer.json"), published(b, "qwen3").Tokenizer)
		b.ReportMetric(oracle[float64](b, "speed", object{"path": path, "text": text}), "tokens/s")
		b.ReportMetric(0, "ns/op")
	})
}

func BenchmarkLoadQwen3(b *testing.B) {
	files := published(b, "qwen3")
	b.ReportAllocs()
	start := cpuTime()
	for b.Loop() {
		must(must(tokenizer.New(files)).Frame("", nil))
	}
	b.ReportMetric((cpuTime()-start).Seconds()*1000/float64(b.N), "cpu-ms/op")
}
