package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/memroll/memroll/bench/internal/workload"
	"github.com/memroll/memroll/internal/testkit/testenv"
)

func TestCoveredCountsOverlapsOnceAndNothingOutsideTheWindow(t *testing.T) {
	span := func(from, to int64) workload.Span {
		return workload.Span{From: time.Unix(from, 0), To: time.Unix(to, 0)}
	}
	spans := []workload.Span{span(18, 30), span(0, 12), span(11, 14), span(12, 13), span(40, 50)}
	if got := covered(span(10, 20), spans); got != 0.6 {
		t.Errorf("covered = %v, want 0.6", got)
	}
}

func TestAFrozenRequestDoesNotUseItsSlot(t *testing.T) {
	at := func(s int64) time.Time { return time.Unix(s, 0) }
	held := []workload.Span{{From: at(0), To: at(10)}, {From: at(3), To: at(4)}, {From: at(3), To: at(6)}}
	got := workload.Without(held, [][2]time.Time{{at(2), at(5)}, {at(8), at(9)}})
	want := []workload.Span{{From: at(0), To: at(2)}, {From: at(5), To: at(8)}, {From: at(9), To: at(10)}, {From: at(5), To: at(6)}}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAnEarlierFigureGoesBesideItsOwn(t *testing.T) {
	got := beside([]figure{note("x", "1"), note("y", "2")}, []figure{note("y", "3")})
	if got[0].value != "1" || got[1].value != "2<br>before: 3" {
		t.Errorf("got %v", got)
	}
}

func TestWritingTheTableKeepsTheOtherRowsAndTheRestOfThePage(t *testing.T) {
	const head = "above\n" + beginMarker + "| row | what | measured | target | |\n| --- | --- | --- | --- | --- |\n| `cpu` | old | 1 |  |  |\n"
	const kept = "| `real-prefill` | old | 3 |  |  |\n\n"
	path := filepath.Join(t.TempDir(), "page.md")
	page := head + "| `loop` | old | 2 |  |  |\n| `prefill` | old | 2 |  |  |\n" + kept + "- `cpu`, `prefill`, `real-prefill`: first.\n- `loop`: second.\n" + endMarker + "below\n"
	testenv.Must(t, os.WriteFile(path, []byte(page), 0o666))
	tab := newTable()
	tab.add("loop", []figure{note("x", "1").wants("2", false), note("y", "2").wants("2", true)})
	testenv.Must(t, tab.writeInto(path))
	tab.add("prefill", []figure{note("z", "3")})
	testenv.Must(t, tab.writeInto(path))
	want := head + "| `loop` | x | 1 | 2 | **missed** |\n| `loop` | y | 2 | 2 | met |\n| `prefill` | z | 3 |  |  |\n" + kept +
		"- `cpu`, `real-prefill`: first.\n- `loop`, `prefill`: one run\n" + endMarker + "below\n"
	text, _ := os.ReadFile(path)
	if got := regexp.MustCompile(`one run.*`).ReplaceAllString(string(text), "one run"); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if _, _, _, err := readPage("bench.mk"); err == nil {
		t.Error("a file with no markers was accepted")
	}
}

func TestTheManualTakesTheTableAndExplainsEachRow(t *testing.T) {
	_, _, method, err := readPage(filepath.Join(testenv.Root(t), "docs/reference/performance.md"))
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range rowNames() {
		if !strings.Contains(method, "| `"+name+"` |") {
			t.Errorf("the row %s is not explained", name)
		}
	}
}

func TestASampleGoesToItsInnermostPart(t *testing.T) {
	const rule = "-----------+-------\n"
	traces := "File: rollout\n" + rule + "  30ms runtime.memmove\n m/internal/inference/tokenizer.(*bpe).encode (inline)\n m/memroll/env.(*Episode).show\n" + rule + "  10ms main.main\n" + rule
	if got, want := shares(traces), "tokenizer 75%; other 25%"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
