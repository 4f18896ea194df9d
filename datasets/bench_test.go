//go:build linux

package datasets

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/memroll/memroll/task"
)

// BenchmarkBuildTrainSized builds every task of a generated file with the
// record count and size of HotpotQA's training set. No paragraph repeats, which
// is the worst case for the index. Peak memory is the whole process's, so run
// it alone:
//
//	go test ./datasets -run '^$' -bench BuildTrainSized -benchtime 1x
func BenchmarkBuildTrainSized(b *testing.B) { benchmarkBuild(b, writeTrainSized) }

// BenchmarkBuildLongMemEvalM does the same for 500 histories of 500 sessions,
// the shape of LongMemEval's largest file. It needs 6 GB of disk.
func BenchmarkBuildLongMemEvalM(b *testing.B) { benchmarkBuild(b, writeLongMemEvalM) }

// BenchmarkOpenTaskFile opens tasks of 800 documents, which a run does before its first request.
func BenchmarkOpenTaskFile(b *testing.B) {
	var file strings.Builder
	for i := range 100 {
		t := task.Task{ID: fmt.Sprint(i), Questions: []task.Question{{ID: "q", Text: "?", Answers: []string{"a"}}}}
		for d := range 800 {
			text := strings.Repeat("Zoë wrote some more text. ", 20) + strings.Repeat(`"So."`, d%2)
			t.Documents = append(t.Documents, task.Document{ID: documentID(d), Title: "A title", Text: text})
		}
		if err := Write(&file, t); err != nil {
			b.Fatal(err)
		}
	}
	path := save(b, "tasks.jsonl", file.String())
	b.SetBytes(int64(file.Len()))
	for b.Loop() {
		s, err := Open(path, Options{})
		if err != nil {
			b.Fatal(err)
		}
		_ = s.Close()
	}
}

func benchmarkBuild(b *testing.B, write func(b *testing.B, path string) (size int64)) {
	path := filepath.Join(b.TempDir(), "input.json")
	size := write(b, path)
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

func writeLongMemEvalM(b *testing.B, path string) (size int64) {
	f, err := os.Create(path)
	if err != nil {
		b.Fatal(err)
	}
	defer f.Close()
	list := func(item string, n int) string { return "[" + strings.Repeat(item+",", n-1) + item + "]" }
	const date = `"2023/05/30 (Tue) 23:40"`
	turn := `{"role":"user","content":"` + strings.Repeat("some text ", 100) + `"}`
	rest := `"question_type":"multi-session","question":"Q?","answer":"A","question_date":` + date +
		`,"haystack_dates":` + list(date, 500) + `,"haystack_sessions":` + list(list(turn, 10), 500)
	for i := range 500 {
		before, after := ",", ""
		switch i {
		case 0:
			before = "["
		case 499:
			after = "]"
		}
		n, err := fmt.Fprintf(f, `%s{"question_id":"q%d",%s}%s`, before, i, rest, after)
		if err != nil {
			b.Fatal(err)
		}
		size += int64(n)
	}
	return size
}
