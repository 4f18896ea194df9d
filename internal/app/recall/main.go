// Recall measures how much of the gold evidence rag-dense and rag retrieve. It
// needs an embedder and no policy, and prints a Markdown table.
//
//	go run ./internal/app/recall --embedder URL --tasks FILE [--tasks FILE]
package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"slices"
	"unicode/utf8"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/data/tasklist"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/memory/factory"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/memory/systems"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/wire"
	"github.com/memroll/memroll/task"
)

func main() {
	shortcuts := slices.DeleteFunc(slices.Clone(command.Common), func(s command.Shortcut) bool {
		return !slices.Contains([]string{"tasks", "embedder", "seed"}, s.Flag)
	})
	os.Exit(command.Main(&cli.Command{
		Name: "recall", Usage: "measure the evidence recall of rag-dense and rag", Flags: command.SettingsFlags(shortcuts),
		Action: func(ctx context.Context, cmd *cli.Command) error {
			c, err := command.Settings(cmd)
			if err != nil {
				return err
			}
			return run(ctx, c, cmd.Writer)
		},
	}))
}

func run(ctx context.Context, c config.Config, w io.Writer) error {
	if len(c.Tasks.Files) == 0 {
		return fault.Inputf("name a task file or a benchmark file with --tasks FILE")
	}
	o := wire.Remote(&c, slog.Default())
	embedder, err := embed.Open(ctx, c.Embedder, o)
	if err != nil {
		return err
	}
	defer embedder.Close()
	registry := &wire.Systems{Config: c, Embedder: embedder, Remote: o}
	defer registry.Close()
	fmt.Fprintf(w, "Embedder: %s\n\n| tasks | questions | system | k | recall, %% | all found, %% | characters shown |\n|---|--:|---|--:|--:|--:|--:|\n", embedder.Name)
	for _, file := range c.Tasks.Files {
		if err := measureFile(ctx, registry, c, file, w); err != nil {
			return err
		}
	}
	return nil
}

// measureFile runs both systems at both of their default sizes. The embedder's
// cache serves each text after its first use.
func measureFile(ctx context.Context, registry *wire.Systems, c config.Config, file string, w io.Writer) error {
	c.Tasks.Files = []string{file}
	tasks, err := tasklist.Open(c.Tasks, c.Seed)
	if err != nil {
		return err
	}
	defer tasks.Close()
	sizes := slices.Compact([]int{c.Systems.RAG.DenseTopK, c.Systems.TopK})
	for _, name := range []string{"rag-dense", "rag"} {
		for _, k := range sizes {
			c.Systems.RAG.DenseTopK, c.Systems.TopK = k, k
			sums, err := measureTasks(ctx, registry, name, c, tasks)
			if err != nil {
				return err
			}
			total, standardError := pool(sums)
			if total.questions == 0 {
				return fault.Inputf("%s has no answerable question with evidence labels", file)
			}
			n := total.questions
			fmt.Fprintf(w, "| %s | %.0f | %s | %d | %.1f ± %.1f | %.1f | %.0f |\n",
				filepath.Base(file), n, name, k, 100*total.recall/n, 100*standardError, 100*total.complete/n, total.characters/n)
		}
	}
	return nil
}

// sum is over the answerable questions that have evidence labels.
type sum struct{ questions, recall, complete, characters float64 }

// measureTasks opens the system's own memories, which give units and need no policy.
func measureTasks(ctx context.Context, registry *wire.Systems, name string, c config.Config, tasks *tasklist.List) ([]sum, error) {
	kind, err := c.Systems.Find(name)
	if err != nil {
		return nil, err
	}
	parts, err := registry.Parts(ctx, kind, &c)
	if err != nil {
		return nil, err
	}
	sums := make([]sum, tasks.Len())
	for i := range sums {
		t, err := tasks.Task(i)
		if err != nil {
			return nil, err
		}
		sums[i], err = measure(ctx, kind, parts, t)
		if err != nil {
			return nil, fmt.Errorf("task %s: %w", t.ID, err)
		}
	}
	return sums, nil
}

func measure(ctx context.Context, kind systems.Kind, parts *factory.Parts, t task.Task) (s sum, _ error) {
	documents, _ := memsys.Visible(t)
	m, err := kind.Open(ctx, parts, memsys.Attempt{})
	if err != nil {
		return s, err
	}
	defer m.Close()
	if err := m.Ingest(ctx, documents); err != nil {
		return s, err
	}
	for i, q := range t.Questions {
		if len(q.Evidence) == 0 || q.Unanswerable {
			continue
		}
		a, err := m.Answer(ctx, memsys.Query{Index: i, Text: q.Text, UnitsOnly: true})
		if err != nil {
			return s, err
		}
		missing := slices.Clone(q.Evidence)
		for _, u := range a.Units {
			s.characters += float64(utf8.RuneCountInString(u.Text))
			for _, source := range u.Sources {
				missing = slices.DeleteFunc(missing, func(id string) bool { return id == t.Documents[source].ID })
			}
		}
		s.questions++
		s.recall += 1 - float64(len(missing))/float64(len(q.Evidence))
		if len(missing) == 0 {
			s.complete++
		}
	}
	return s, nil
}

// pool adds up the tasks' sums. The standard error of the mean recall takes
// tasks as the independent draws, since a task's questions share its documents.
func pool(sums []sum) (total sum, standardError float64) {
	for _, s := range sums {
		total = sum{total.questions + s.questions, total.recall + s.recall, total.complete + s.complete, total.characters + s.characters}
	}
	squares, n := 0.0, float64(len(sums))
	for _, s := range sums {
		residual := s.recall - s.questions*total.recall/total.questions
		squares += residual * residual
	}
	return total, math.Sqrt(squares*n/(n-1)) / total.questions
}
