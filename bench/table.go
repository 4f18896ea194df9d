package main

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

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

// A table has the lines of the rows that were measured in this run.
type table struct {
	lines map[string]string // by row
	began time.Time
	load  string
}

func newTable() *table {
	return &table{lines: map[string]string{}, began: time.Now(), load: systemFact("/proc/loadavg", `^(\S+)`)}
}

func (t *table) add(row string, figures []figure) {
	for _, f := range figures {
		verdict := ""
		if f.target != "" && f.met {
			verdict = "met"
		} else if f.target != "" {
			verdict = "**missed**"
		}
		t.lines[row] += fmt.Sprintf("| `%s` | %s | %s | %s | %s |\n", row, f.what, f.value, f.target, verdict)
	}
}

// over returns the table, with the other rows of an earlier one. Below it, a line for each run names that run's rows.
func (t *table) over(earlier string) string {
	text, ours := "| row | what | measured | target | |\n| --- | --- | --- | --- | --- |\n", []string(nil)
	for _, row := range rowNames() {
		if t.lines[row] != "" {
			text, ours = text+t.lines[row], append(ours, "`"+row+"`")
			continue
		}
		for line := range strings.Lines(earlier) {
			if strings.HasPrefix(line, "| `"+row+"` |") {
				text += line
			}
		}
	}
	text += "\n"
	for _, run := range runLine.FindAllStringSubmatch(earlier, -1) {
		if left, _ := lo.Difference(strings.Split(run[1], ", "), ours); len(left) > 0 {
			text += "- " + strings.Join(left, ", ") + run[2]
		}
	}
	return text + fmt.Sprintf("- %s: one run of %.1f minutes on %s, %d cores, %s/%s, %s. Load average before it: %s.\n",
		strings.Join(ours, ", "), time.Since(t.began).Minutes(), systemFact("/proc/cpuinfo", `model name\s*: (.*)`), runtime.NumCPU(),
		runtime.GOOS, runtime.GOARCH, runtime.Version(), t.load)
}

var runLine = regexp.MustCompile(`(?m)^- ([^:\n]+)(:.*\n)`)

func systemFact(path, pattern string) string {
	text, _ := os.ReadFile(path) // only Linux has it
	if m := regexp.MustCompile(pattern).FindSubmatch(text); m != nil {
		return string(m[1])
	}
	return "(unknown)"
}

// readPage cuts a page at the markers around its table.
func readPage(path string) (before, table, after string, _ error) {
	page, err := os.ReadFile(path)
	if err != nil {
		return "", "", "", fault.Input(err)
	}
	before, rest, _ := strings.Cut(string(page), beginMarker)
	table, after, found := strings.Cut(rest, endMarker)
	if !found {
		return "", "", "", fault.Inputf("%s needs the lines %s and %s around the table", path, strings.TrimSpace(beginMarker), strings.TrimSpace(endMarker))
	}
	return before, table, after, nil
}

// writeInto replaces the rows of a page's table that were measured.
func (t *table) writeInto(path string) error {
	before, earlier, after, err := readPage(path)
	if err != nil {
		return err
	}
	return atomicfile.WriteBytes(path, []byte(before+beginMarker+t.over(earlier)+endMarker+after))
}
