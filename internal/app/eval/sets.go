package eval

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/memroll/memroll/datasets"
	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/env/registry"
	"github.com/memroll/memroll/internal/app/eval/diagnose"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/task"
)

// set is one file's tasks at one document count.
type set struct {
	*datasets.Set
	Dataset
	file    int // its position among the files
	tasks   []taskInfo
	byJudge bool     // the benchmark has no string metric
	checked []string // the weights and graphs that it was compared with for overlap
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

// taskInfo is what stays in memory of a task.
type taskInfo struct {
	digest    string
	questions []Question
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

// openSets gives a row its sets, by file and then by document count. Rows share those that are alike.
func (e *evaluation) openSets(ctx context.Context, r *row) error {
	c := &r.Config
	files, sizes := c.Eval.Files, c.Eval.Documents
	if len(files) == 0 {
		files = c.Tasks.Files
	}
	if len(files) == 0 {
		return fault.Inputf("name the tasks with --tasks FILE")
	}
	if len(sizes) == 0 {
		sizes = []int{c.Tasks.Documents}
	}
	for n, file := range files {
		for i, size := range sizes {
			if slices.Index(sizes, size) < i {
				continue
			}
			d, err := e.openSet(ctx, files, n, len(sizes) > 1, datasets.Options{
				Seed: c.Seed, Documents: size, MinQuestions: c.Tasks.MinQuestions, MaxQuestions: c.Tasks.MaxQuestions, Limit: cmp.Or(c.Eval.Limit, c.Tasks.Limit),
				Module: c.Env.Module != "",
			})
			if err != nil {
				return err
			}
			if d.byJudge && c.Judge.URL == "" {
				e.note(file + " is scored by a judge in its paper; without --judge its headline is F1, which cannot be compared with published scores")
			}
			r.sets = append(r.sets, d)
			if !d.Built() {
				if len(c.Eval.Documents) > 0 {
					e.note(file + " holds whole tasks, so --docs does not apply to it")
				}
				break
			}
		}
	}
	return nil
}

func (e *evaluation) openSet(ctx context.Context, files []string, n int, sized bool, o datasets.Options) (*set, error) {
	key := digest([]any{files, n, sized, o})
	if d := e.sets[key]; d != nil {
		return d, nil
	}
	o.Environments = registry.Kinds()
	opened, err := datasets.Open(files[n], o)
	if err != nil {
		return nil, err
	}
	d := &set{Set: opened, file: n, Dataset: Dataset{Name: datasetName(files, n), File: files[n], Tasks: opened.Len()}}
	e.sets[key] = d
	if d.Built() {
		d.Documents = o.Documents
		if sized {
			d.Name += fmt.Sprint("@", d.Documents)
		}
	}
	e.note(d.Notes()...)
	families := map[string]int{}
	for i := range d.Len() {
		byLayout, err := d.ByLayout(i)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		t := asQuestion(d.Named(byLayout))
		id, info := t.ID, taskInfo{digest: digest(byLayout), family: i}
		if cut := strings.LastIndexByte(t.ID, '-'); byLayout.Dataset == "personamem" && cut > 0 {
			if first, ok := families[t.ID[:cut]]; ok {
				info.family = first
			}
			families[t.ID[:cut]] = info.family
		}
		d.byJudge = d.byJudge || reward.OwnMetric(t.Dataset) == reward.MetricJudge
		if len(files) > 1 { // as in a run folder
			id = fmt.Sprintf("%d/%s", n+1, t.ID)
		}
		for _, q := range t.Questions {
			line := Question{Format: format, Dataset: d.Name, Documents: d.Documents, TaskID: id, Question: q, EvidenceDocuments: map[int]task.Document{}}
			for _, at := range diagnose.Evidence(t, q) {
				doc := t.Documents[at]
				doc.Text = clip(doc.Text)
				line.EvidenceDocuments[at] = doc
			}
			info.questions = append(info.questions, line)
		}
		d.tasks, d.Questions = append(d.tasks, info), d.Questions+len(t.Questions)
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

func (e *evaluation) closeSets() {
	for _, d := range e.sets {
		_ = d.Close() // they were only read
	}
}

// asQuestion makes the whole episode of such a task its one question, so that
// it is recorded, resumed and counted as an answer is.
func asQuestion(t task.Task) task.Task {
	if !task.BuiltIn(t.Env) {
		t.Questions = []task.Question{{ID: "episode", Text: "a whole episode", Answers: []string{}}}
	}
	return t
}

// checkEnvironments refuses tasks that the row cannot play, or that have no score in common.
func (r *row) checkEnvironments() error {
	var names []string
	for _, s := range r.sets {
		names = append(names, s.Environments()...)
	}
	for _, name := range names {
		if task.BuiltIn(name) != task.BuiltIn(names[0]) {
			return fault.Inputf("some tasks are scored by their answers and others by their environment's rewards; evaluate them apart")
		}
		if err := r.Kind().CheckEnvironment(name); err != nil {
			return err
		}
	}
	return r.Config.Web.Serves(env.NeedTools(names...))
}
