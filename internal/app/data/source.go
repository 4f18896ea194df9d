// Package data does the work of `rollout data`: it builds, generates and
// describes task files, and writes demonstrations. It knows
// flags only by the names in its messages, and leaves formats to datasets.
package data

import (
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"

	"github.com/memroll/memroll/datasets"
	"github.com/memroll/memroll/env/registry"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/task"
)

// Source is a benchmark or task file, and how to build tasks from it.
type Source struct {
	Path             string
	Documents, Limit int
	// Questions is a number, or a range such as 1-10.
	Questions string
	Seed      int64
	Web       bool
	// Given reports whether the user set a flag.
	Given func(flag string) bool
}

// open logs the input's notes, and one for each flag that has no effect on it.
func (s Source) open(log *slog.Logger) (*datasets.Set, error) {
	o := datasets.Options{Seed: s.Seed, Documents: s.Documents, Limit: s.Limit, Web: s.Web}
	if o.Documents < 1 {
		return nil, fault.Inputf("--docs is %d; a task needs at least 1", o.Documents)
	}
	low, high, isRange := strings.Cut(s.Questions, "-")
	if !isRange {
		high = low
	}
	o.MinQuestions, _ = strconv.Atoi(strings.TrimSpace(low))
	o.MaxQuestions, _ = strconv.Atoi(strings.TrimSpace(high))
	if o.MinQuestions < 1 || o.MaxQuestions < o.MinQuestions {
		return nil, fault.Inputf("--questions is %q; give a number such as 3, or a rising range such as 1-10", s.Questions)
	}
	if s.Given("questions") {
		o.ConversationQuestions = o.MaxQuestions
	}
	o.Environments = registry.Kinds()
	set, err := datasets.Open(s.Path, o)
	if err != nil {
		return nil, err
	}
	notes := set.Notes()
	for _, flag := range []string{"docs", "questions", "seed"} {
		switch {
		case !s.Given(flag) || set.Built():
		case slices.Contains(set.Environments(), task.Web):
			notes = append(notes, fmt.Sprintf("--%s has no effect, as a web task is one question", flag))
		case !set.Conversations():
			notes = append(notes, fmt.Sprintf("--%s has no effect, as %s already holds whole tasks", flag, s.Path))
		case flag == "docs":
			notes = append(notes, "--docs has no effect, as a conversation is kept whole")
		case flag == "seed" && !s.Given("questions"):
			notes = append(notes, "--seed has no effect on conversations without --questions")
		}
	}
	logNotes(log, notes)
	return set, nil
}

func logNotes(log *slog.Logger, notes []string) {
	for _, note := range notes {
		log.Info("note: " + note)
	}
}

func eachTask(set *datasets.Set, each func(task.Task) error) error {
	for i := range set.Len() {
		t, err := set.Task(i)
		if err != nil {
			return err
		}
		if err := each(t); err != nil {
			return err
		}
	}
	return nil
}
