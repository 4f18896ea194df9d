package data

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"text/tabwriter"
	"unicode/utf8"

	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/task"
)

// Describe checks and counts the source's tasks, and their tokens unless tok is nil.
func Describe(ctx context.Context, source Source, tok *tokenizer.Tokenizer, log *slog.Logger) (*Stats, error) {
	set, err := source.open(log)
	if err != nil {
		return nil, err
	}
	defer set.Close()
	s := &Stats{Fingerprint: set.Fingerprint(), Environments: map[string]int{}, Datasets: map[string]int{}, Categories: map[string]int{}}
	return s, eachTask(set, func(t task.Task) error {
		if ctx.Err() != nil {
			return errors.New("interrupted")
		}
		s.add(t, tok)
		return nil
	})
}

// Stats describes the tasks of one input.
type Stats struct {
	Tasks        int            `json:"tasks"`
	WebTasks     int            `json:"web_tasks,omitempty"`
	Environments map[string]int `json:"environments,omitempty"` // tasks in each that is not built in
	Questions    int            `json:"questions"`
	Documents    int            `json:"documents"`
	WithEvidence int            `json:"with_evidence"`
	Unanswerable int            `json:"unanswerable"`
	Datasets     map[string]int `json:"datasets"`   // tasks in each
	Categories   map[string]int `json:"categories"` // questions in each
	PerTask      struct {
		Questions  spread `json:"questions"`
		Documents  spread `json:"documents"`
		Characters spread `json:"characters"`
		Tokens     spread `json:"tokens,omitzero"`
	} `json:"per_task"`
	Fingerprint string `json:"fingerprint"`
}

type spread struct {
	Min          int     `json:"min"`
	Mean         float64 `json:"mean"`
	Max          int     `json:"max"`
	count, total int
}

func (s *spread) add(n int) {
	if s.count == 0 {
		s.Min = n
	}
	s.count, s.total = s.count+1, s.total+n
	s.Min, s.Mean, s.Max = min(s.Min, n), float64(s.total)/float64(s.count), max(s.Max, n)
}

// add counts t, and its tokens unless tok is nil.
func (s *Stats) add(t task.Task, tok *tokenizer.Tokenizer) {
	s.Tasks++
	switch t.Env {
	case task.Documents:
	case task.Web:
		s.WebTasks++
	default:
		s.Environments[t.Env]++
	}
	s.Questions += len(t.Questions)
	s.Documents += len(t.Documents)
	if t.Dataset != "" {
		s.Datasets[t.Dataset]++
	}
	for _, q := range t.Questions {
		if q.Category != "" {
			s.Categories[q.Category]++
		}
		if len(q.Evidence) > 0 {
			s.WithEvidence++
		}
		if q.Unanswerable {
			s.Unanswerable++
		}
	}
	characters, tokens := 0, 0
	for _, d := range t.Documents {
		characters += utf8.RuneCountInString(d.Title) + utf8.RuneCountInString(d.Text)
		if tok != nil {
			tokens += tok.Count(d.Title) + tok.Count(d.Text)
		}
	}
	s.PerTask.Questions.add(len(t.Questions))
	s.PerTask.Documents.add(len(t.Documents))
	s.PerTask.Characters.add(characters)
	if tok != nil {
		s.PerTask.Tokens.add(tokens)
	}
}

// Print writes the figures as two tables.
func (s *Stats) Print(out io.Writer) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	breakdown := func(counts map[string]int) {
		for _, name := range slices.Sorted(maps.Keys(counts)) {
			fmt.Fprintf(w, "  %s\t%d\n", progress.OneLine(name), counts[name])
		}
	}
	fmt.Fprintf(w, "tasks\t%d\n", s.Tasks)
	breakdown(s.Datasets)
	if s.WebTasks > 0 {
		fmt.Fprintf(w, "web tasks\t%d\n", s.WebTasks)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Environments)) {
		fmt.Fprintf(w, "%s tasks\t%d\n", name, s.Environments[name])
	}
	fmt.Fprintf(w, "questions\t%d\n", s.Questions)
	breakdown(s.Categories)
	fmt.Fprintf(w, "with evidence\t%d\nunanswerable\t%d\ndocuments\t%d\nfingerprint\t%s\n", s.WithEvidence, s.Unanswerable, s.Documents, s.Fingerprint)
	fmt.Fprint(w, "\nper task\tmin\tmean\tmax\n")
	row := func(name string, v spread) {
		if v.count > 0 {
			fmt.Fprintf(w, "%s\t%d\t%.1f\t%d\n", name, v.Min, v.Mean, v.Max)
		}
	}
	row("questions", s.PerTask.Questions)
	row("documents", s.PerTask.Documents)
	row("characters", s.PerTask.Characters)
	row("tokens", s.PerTask.Tokens)
	return w.Flush()
}
