package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"text/tabwriter"
	"unicode/utf8"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/task"
)

func dataStatsCommand() *cli.Command {
	return &cli.Command{
		Name:      "stats",
		Usage:     "check a task or benchmark file and describe its tasks",
		ArgsUsage: "FILE",
		Description: "A benchmark file is described by the tasks that would be built from it.\n\n" +
			"Example:\n  rollout data stats tasks.jsonl --tokenizer Qwen/Qwen3-8B",
		Flags: append([]cli.Flag{
			&cli.StringFlag{Name: "input", Aliases: []string{"tasks"}, Usage: "the `FILE`, if it is not given as an argument", TakesFile: true, OnlyOnce: true},
			&cli.StringFlag{Name: "tokenizer", Usage: "also count tokens, with the tokenizer in this `DIR` or hub id"},
		}, dataBuildFlags()...),
		Action: dataStats,
	}
}

func dataStats(ctx context.Context, cmd *cli.Command) (err error) {
	paths := cmd.Args().Slice()
	if cmd.IsSet("input") {
		paths = append(paths, cmd.String("input"))
	}
	if len(paths) != 1 {
		return fault.Inputf("name one file, folder or quoted glob; see %s --help", cmd.FullName())
	}
	var tok *tokenizer.Tokenizer
	if cmd.IsSet("tokenizer") {
		if tok, err = tokenizer.Load(ctx, cmd.String("tokenizer")); err != nil {
			return err
		}
	}
	set, err := dataOpen(cmd, paths[0])
	if err != nil {
		return err
	}
	defer set.Close()

	s := taskStats{Fingerprint: set.Fingerprint(), Environments: map[string]int{}, Datasets: map[string]int{}, Categories: map[string]int{}}
	err = dataEach(set, func(t task.Task) error {
		if ctx.Err() != nil {
			return errors.New("interrupted")
		}
		s.add(t, tok)
		return nil
	})
	if err != nil {
		return err
	}
	if cmd.Bool("json") {
		return command.PrintJSON(cmd.Root().Writer, s)
	}
	return s.print(cmd.Root().Writer)
}

type taskStats struct {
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
		Questions  taskSpread `json:"questions"`
		Documents  taskSpread `json:"documents"`
		Characters taskSpread `json:"characters"`
		Tokens     taskSpread `json:"tokens,omitzero"`
	} `json:"per_task"`
	Fingerprint string `json:"fingerprint"`
}

type taskSpread struct {
	Min          int     `json:"min"`
	Mean         float64 `json:"mean"`
	Max          int     `json:"max"`
	count, total int
}

func (s *taskSpread) add(n int) {
	if s.count == 0 {
		s.Min = n
	}
	s.count, s.total = s.count+1, s.total+n
	s.Min, s.Mean, s.Max = min(s.Min, n), float64(s.total)/float64(s.count), max(s.Max, n)
}

// add counts t, and its tokens unless tok is nil.
func (s *taskStats) add(t task.Task, tok *tokenizer.Tokenizer) {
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

func (s *taskStats) print(out io.Writer) error {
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
	row := func(name string, v taskSpread) {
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
