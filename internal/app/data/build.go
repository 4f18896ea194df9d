package data

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/platform/atomicfile"

	"github.com/memroll/memroll/datasets"
	"github.com/memroll/memroll/internal/data/synth"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/task"
)

// Written counts what a new task file holds.
type Written struct {
	Out       string `json:"out"`
	Tasks     int    `json:"tasks"`
	Questions int    `json:"questions"`
	Documents int    `json:"documents"`
}

// Print writes the counts as one line.
func (w Written) Print(out io.Writer) error {
	_, err := fmt.Fprintf(out, "wrote %s: tasks %d, questions %d, documents %d\n", w.Out, w.Tasks, w.Questions, w.Documents)
	return err
}

// Build writes the source's tasks to out.
func Build(ctx context.Context, s Source, out string, log *slog.Logger) (Written, error) {
	if s.Path == "" {
		return Written{}, fault.Inputf("name the benchmark file with --input")
	}
	if err := checkOut(out, "input", s.Path); err != nil {
		return Written{}, err
	}
	set, err := s.open(log)
	if err != nil {
		return Written{}, err
	}
	defer set.Close()
	for _, file := range set.Files() {
		if overwrites(out, file) {
			return Written{}, fault.Inputf("--out %s would replace the input %s; choose another place", out, file)
		}
	}
	return writeTasks(ctx, out, func(each func(task.Task) error) error { return eachTask(set, each) })
}

// Synth writes generated tasks to out.
func Synth(ctx context.Context, o synth.Options, out string) (Written, error) {
	if err := checkOut(out, ""); err != nil {
		return Written{}, err
	}
	return writeTasks(ctx, out, func(each func(task.Task) error) error { return synth.Generate(o, each) })
}

func writeTasks(ctx context.Context, out string, tasks func(each func(task.Task) error) error) (Written, error) {
	written := Written{Out: out}
	err := writeOut(out, func(w io.Writer) error {
		return tasks(func(t task.Task) error {
			if ctx.Err() != nil {
				return fmt.Errorf("interrupted; %s was not written", out)
			}
			written.Tasks++
			written.Questions += len(t.Questions)
			written.Documents += len(t.Documents)
			return datasets.Write(w, t)
		})
	})
	return written, err
}

// checkOut refuses an output before any time is spent on the inputs, which messages call by name.
func checkOut(out, name string, inputs ...string) error {
	ext := strings.ToLower(filepath.Ext(out))
	info, err := os.Stat(out)
	switch {
	case out == "" || out == "-":
		return fault.Inputf("name the task file to write with --out")
	case ext == ".gz" || ext == ".zst" || ext == ".parquet":
		return fault.Inputf("--out %s would hold plain JSON Lines, not %s; end its name with .jsonl", out, ext)
	case err == nil && !info.Mode().IsRegular() || os.IsPathSeparator(out[len(out)-1]):
		// The file is renamed into place, which would replace a device or a pipe.
		return fault.Inputf("--out %s is not an ordinary file; name one, such as tasks.jsonl", out)
	case slices.ContainsFunc(inputs, func(input string) bool { return overwrites(out, input) }):
		return fault.Inputf("--out %s would replace or add to the %s; choose another place", out, name)
	}
	return nil
}

// overwrites reports whether out is one of input's files under any name, or
// would be taken for one of its shards.
func overwrites(out, input string) bool {
	same := func(a, b string) bool {
		x, errX := os.Stat(a)
		y, errY := os.Stat(b)
		return cmp.Or(errX, errY) == nil && os.SameFile(x, y)
	}
	shards, _ := filepath.Glob(input)
	for _, file := range append(shards, input) {
		if same(out, file) || same(filepath.Dir(out), file) {
			return true
		}
	}
	return false
}

// writeOut writes out whole or not at all, and makes its folder if need be.
func writeOut(out string, fill func(io.Writer) error) error {
	if err := os.MkdirAll(filepath.Dir(out), 0o777); err != nil {
		return fault.Inputf("cannot write %s: %w", out, err)
	}
	return atomicfile.Write(out, fill)
}
