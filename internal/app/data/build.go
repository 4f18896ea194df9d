package data

import (
	"context"
	"fmt"
	"io"
	"log/slog"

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
