package eval

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"

	"github.com/memroll/memroll/datasets"
	"github.com/memroll/memroll/internal/app/eval/diagnose"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/task"
)

// set is one file's tasks at one document count.
type set struct {
	*datasets.Set
	Dataset
	file  int // its position among the files
	heads []head
	// byJudge says that the benchmark has no string metric.
	byJudge bool
}

// Dataset describes the tasks of one column of the results.
type Dataset struct {
	Name string `json:"name"`
	File string `json:"file"`
	// Documents is the size that the tasks were built to; 0 if the file has whole tasks.
	Documents int `json:"documents"`
	Tasks     int `json:"tasks"`
	Questions int `json:"questions"`
}

// head is what stays in memory of a task.
type head struct {
	id, digest string
	questions  []Question
	// family is the place of the first task that is cut from the same conversation.
	family int
}

// Question is a line of questions.jsonl.
type Question struct {
	Format    int    `json:"format"`
	Dataset   string `json:"dataset"`
	Documents int    `json:"documents"`
	TaskID    string `json:"task_id"`
	task.Question
	// EvidenceDocuments are by their position in the task, which is the number
	// that a unit gives as its source.
	EvidenceDocuments map[int]task.Document `json:"evidence_documents,omitempty"`
}

// shelf opens each distinct set once, for all rows.
type shelf struct {
	log  *slog.Logger
	sets []*set
	keys []string
	said []string
}

func (s *shelf) note(text string) {
	if !slices.Contains(s.said, text) {
		s.said = append(s.said, text)
		s.log.Info(text)
	}
}

// setsFor returns a row's sets, by file and then by document count.
func (s *shelf) setsFor(ctx context.Context, c *config.Config) (sets []*set, err error) {
	files, sizes := c.Eval.Files, c.Eval.Documents
	if len(files) == 0 {
		files = c.Tasks.Files
	}
	if len(files) == 0 {
		return nil, fault.Inputf("name the tasks with --tasks FILE")
	}
	if len(sizes) == 0 {
		sizes = []int{c.Tasks.Documents}
	}
	for n, file := range files {
		for i, size := range sizes {
			if slices.Index(sizes, size) < i {
				continue
			}
			d, err := s.open(ctx, files, n, len(sizes) > 1, datasets.Options{
				Seed: c.Seed, Documents: size, MinQuestions: c.Tasks.MinQuestions, MaxQuestions: c.Tasks.MaxQuestions, Limit: cmp.Or(c.Eval.Limit, c.Tasks.Limit),
			})
			if err != nil {
				return nil, err
			}
			if d.byJudge && c.Judge.URL == "" {
				s.note(file + " is scored by a judge in its paper; without --judge its headline is F1, which cannot be compared with published scores")
			}
			if sets = append(sets, d); !d.Built() {
				if len(c.Eval.Documents) > 0 {
					s.note(file + " holds whole tasks, so --docs does not apply to it")
				}
				break
			}
		}
	}
	return sets, nil
}

func (s *shelf) open(ctx context.Context, files []string, n int, sized bool, o datasets.Options) (*set, error) {
	key := digest([]any{files, n, sized, o})
	if i := slices.Index(s.keys, key); i >= 0 {
		return s.sets[i], nil
	}
	opened, err := datasets.Open(files[n], o)
	if err != nil {
		return nil, err
	}
	d := &set{Set: opened, file: n, Dataset: Dataset{Name: datasetName(files, n), File: files[n], Tasks: opened.Len()}}
	s.sets, s.keys = append(s.sets, d), append(s.keys, key)
	if d.Built() {
		if d.Documents = o.Documents; sized {
			d.Name += fmt.Sprint("@", d.Documents)
		}
	}
	for _, note := range d.Notes() {
		s.note(note)
	}
	families := map[string]int{}
	for i := range d.Len() {
		byLayout, err := d.ByLayout(i)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		t := asQuestion(d.Named(byLayout))
		h := head{id: t.ID, digest: digest(byLayout), family: i}
		if cut := strings.LastIndexByte(t.ID, '-'); byLayout.Dataset == "personamem" && cut > 0 {
			if first, ok := families[t.ID[:cut]]; ok {
				h.family = first
			}
			families[t.ID[:cut]] = h.family
		}
		d.byJudge = d.byJudge || reward.OwnMetric(t.Dataset) == reward.MetricJudge
		if len(files) > 1 { // as in a run folder
			h.id = fmt.Sprintf("%d/%s", n+1, t.ID)
		}
		for _, q := range t.Questions {
			line := Question{Format: format, Dataset: d.Name, Documents: d.Documents, TaskID: h.id, Question: q, EvidenceDocuments: map[int]task.Document{}}
			for _, at := range diagnose.Evidence(t, q) {
				doc := t.Documents[at]
				doc.Text = clip(doc.Text)
				line.EvidenceDocuments[at] = doc
			}
			h.questions = append(h.questions, line)
		}
		d.heads, d.Questions = append(d.heads, h), d.Questions+len(t.Questions)
	}
	return d, nil
}

// datasetName is a file's name without its endings, and with its number if another has the same.
func datasetName(files []string, n int) string {
	stem := func(file string) string {
		name := filepath.Base(file)
		for _, ending := range []string{".gz", ".zst", ".jsonl", ".json", ".parquet", ".csv"} {
			name = strings.TrimSuffix(name, ending)
		}
		return name
	}
	for i, other := range files {
		if i != n && stem(other) == stem(files[n]) || stem(files[n]) == "" {
			return fmt.Sprintf("%d/%s", n+1, stem(files[n]))
		}
	}
	return stem(files[n])
}

func (s *shelf) close() {
	for _, d := range s.sets {
		_ = d.Close() // they were only read
	}
}
