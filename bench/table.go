package main

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/memroll/memroll/internal/platform/atomicfile"
	"github.com/memroll/memroll/internal/platform/fault"
)

const beginMarker, endMarker = "<!-- bench:begin -->\n", "<!-- bench:end -->\n"

// A figure is a line of the table. One with no target has no verdict.
type figure struct {
	what, value, target string
	met                 bool
}

func note(what, format string, args ...any) figure {
	return figure{what: what, value: fmt.Sprintf(format, args...)}
}

func (f figure) wants(target string, met bool) figure {
	f.target, f.met = target, met
	return f
}

// beside adds to each figure what earlier programs gave for it.
func beside(figures, earlier []figure) []figure {
	for i, f := range figures {
		if j := slices.IndexFunc(earlier, func(e figure) bool { return e.what == f.what }); j >= 0 {
			figures[i].value += "<br>before: " + earlier[j].value
		}
	}
	return figures
}

type table struct {
	strings.Builder
	began time.Time
	load  string
}

func newTable() *table {
	t := &table{began: time.Now(), load: systemFact("/proc/loadavg", `^(\S+)`)}
	t.WriteString("| row | what | measured | target | |\n| --- | --- | --- | --- | --- |\n")
	return t
}

func (t *table) add(row string, figures []figure) {
	for _, f := range figures {
		verdict := ""
		if f.target != "" && f.met {
			verdict = "met"
		} else if f.target != "" {
			verdict = "**missed**"
		}
		fmt.Fprintf(t, "| `%s` | %s | %s | %s | %s |\n", row, f.what, f.value, f.target, verdict)
	}
}

func (t *table) finish() string {
	fmt.Fprintf(t, "\nOne run of %.1f minutes on %s, %d cores, %s/%s, %s. Load average before it: %s.\n",
		time.Since(t.began).Minutes(), systemFact("/proc/cpuinfo", `model name\s*: (.*)`), runtime.NumCPU(),
		runtime.GOOS, runtime.GOARCH, runtime.Version(), t.load)
	return t.String()
}

func systemFact(path, pattern string) string {
	text, _ := os.ReadFile(path) // only Linux has it
	if m := regexp.MustCompile(pattern).FindSubmatch(text); m != nil {
		return string(m[1])
	}
	return "(unknown)"
}

// withTable returns a page with the table between its markers.
func withTable(path, table string) ([]byte, error) {
	page, err := os.ReadFile(path)
	if err != nil {
		return nil, fault.Input(err)
	}
	before, rest, _ := strings.Cut(string(page), beginMarker)
	_, after, found := strings.Cut(rest, endMarker)
	if !found {
		return nil, fault.Inputf("%s needs the lines %s and %s around the table", path, strings.TrimSpace(beginMarker), strings.TrimSpace(endMarker))
	}
	return []byte(before + beginMarker + table + endMarker + after), nil
}

func writeTable(path, table string) error {
	page, err := withTable(path, table)
	if err != nil {
		return err
	}
	return atomicfile.WriteBytes(path, page)
}
