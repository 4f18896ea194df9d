//go:build linux

package datasets

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

// BenchmarkBuildTrainSized builds every task of a generated file with the
// record count and size of HotpotQA's training set. No paragraph repeats, which
// is the worst case for the index. Peak memory is the whole process's, so run
// it alone:
//
//	go test ./datasets -run '^$' -bench BuildTrainSized -benchtime 1x
func BenchmarkBuildTrainSized(b *testing.B) {
	path := filepath.Join(b.TempDir(), "train.json")
	size := writeTrainSized(b, path)
	for b.Loop() {
		s, err := Open(path, Options{Seed: 42})
		if err != nil {
			b.Fatal(err)
		}
		b.ReportMetric(b.Elapsed().Seconds(), "open-s")
		for i := range s.Len() {
			t, err := s.Task(i)
			if err == nil {
				err = Write(io.Discard, t)
			}
			if err != nil {
				b.Fatal(err)
			}
		}
		b.ReportMetric(float64(s.Len()), "tasks")
		_ = s.Close()
	}
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	peak := float64(usage.Maxrss) * 1024
	b.ReportMetric(float64(size)/1e6, "input-MB")
	b.ReportMetric(peak/1e6, "peak-MB")
	b.ReportMetric(peak/float64(size), "peak/input")
}

// writeTrainSized writes one array on one line, as the release is.
func writeTrainSized(b *testing.B, path string) int64 {
	f, err := os.Create(path)
	if err != nil {
		b.Fatal(err)
	}
	defer f.Close()
	w, rng := bufio.NewWriter(f), rand.New(rand.NewPCG(1, 1))
	text := func(n int) []byte {
		const letters = "etaoinshrdlucm  "
		s := make([]byte, n)
		for i := range s {
			s[i] = letters[rng.IntN(len(letters))]
		}
		return s
	}
	for i, before := 0, "["; i < 90_000; i, before = i+1, "," {
		fmt.Fprintf(w, `%s{"_id":"%024x","question":"%s?","answer":"a%s","type":"bridge","level":"hard",`, before, i, text(100), text(12))
		fmt.Fprintf(w, `"supporting_facts":[["Title %[1]d-2",0],["Title %[1]d-7",1]],"context":`, i)
		for p, before := 0, "["; p < 10; p, before = p+1, "," {
			fmt.Fprintf(w, `%s["Title %d-%d",["%s."," %s."," %s."," %s."]]`, before, i, p, text(137), text(137), text(136), text(136))
		}
		fmt.Fprint(w, "]}")
	}
	fmt.Fprint(w, "]")
	if err := w.Flush(); err != nil {
		b.Fatal(err)
	}
	info, err := f.Stat()
	if err != nil {
		b.Fatal(err)
	}
	return info.Size()
}
