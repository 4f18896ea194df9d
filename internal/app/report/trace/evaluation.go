package trace

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/app/eval"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/jsonl"
)

// Evaluation reads the answers of a finished evaluation. Each question and
// repeat is a group, whose members are the evaluation's rows under each seed.
type Evaluation struct {
	eval.Summary
	dir   string
	cases []*evalCase // in the order of the results
	// answers has, by file, where the records of the wanted attempts lie.
	answers map[string]map[string][2]int64
}

// evalCase is one repeat of one question.
type evalCase struct {
	// id is TASK/QUESTION, then /REPEAT and @DATASET if there are several of those.
	id       string
	order    int
	results  []eval.Result // at least one
	question eval.Question // only for a case that is to be shown
}

// OpenEvaluation opens a finished evaluation's folder. It holds the results, and
// reads steps only for the groups that are asked for.
func OpenEvaluation(ctx context.Context, dir string) (_ *Evaluation, err error) {
	e := &Evaluation{dir: dir}
	e.Summary, err = eval.ReadSummary(dir)
	if err != nil {
		return nil, err
	}
	known := map[[4]any]*evalCase{}
	return e, EachRecord(ctx, filepath.Join(dir, eval.ResultsFile), func(r eval.Result) {
		if e.Systems[r.System] == nil {
			return
		}
		key := [4]any{r.Dataset, r.TaskID, r.QuestionID, r.Repeat}
		if known[key] == nil {
			known[key] = &evalCase{id: e.id(r), order: len(e.cases)}
			e.cases = append(e.cases, known[key])
		}
		known[key].results = append(known[key].results, r)
	})
}

func (e *Evaluation) id(r eval.Result) string {
	id := r.TaskID + "/" + r.QuestionID
	if e.Repeats > 1 {
		id += fmt.Sprint("/", r.Repeat)
	}
	if len(e.Datasets) > 1 {
		id += "@" + r.Dataset
	}
	return id
}

// grade returns a result's score, or nil for a failure, and says it in a word or two.
func grade(r eval.Result) (*float64, string) {
	switch {
	case r.Reward != nil:
		return r.Reward, fmt.Sprintf("reward %.*f", decimals(*r.Reward), *r.Reward)
	case r.Correct == nil:
		return nil, "failed"
	case *r.Correct:
		return new(1.0), "correct"
	}
	return new(0.0), "wrong"
}

// kind is 0 if the rows' scores differ, 1 if none scored, and 2 if all did.
func (c *evalCase) kind() int {
	var scores []float64
	for _, r := range c.results {
		if score, _ := grade(r); score != nil {
			scores = append(scores, *score)
		}
	}
	switch {
	case len(slices.Compact(scores)) > 1:
		return 0
	case len(scores) == 0 || scores[0] <= 0:
		return 1
	}
	return 2
}

// Len returns the number of groups.
func (e *Evaluation) Len() int { return len(e.cases) }

// Find returns the group with an id, or the first whose id begins with those parts.
func (e *Evaluation) Find(ctx context.Context, id string) (Group, error) {
	i := slices.IndexFunc(e.cases, func(c *evalCase) bool { return c.id == id })
	if i < 0 {
		i = slices.IndexFunc(e.cases, func(c *evalCase) bool { return strings.HasPrefix(c.id, id+"/") || strings.HasPrefix(c.id, id+"@") })
	}
	if i < 0 {
		hint := "it has no results"
		if len(e.cases) > 0 {
			hint = fmt.Sprintf("give a task_id and question_id of %s, as in %q", eval.ResultsFile, e.cases[0].id)
		}
		return Group{}, fault.Inputf("%w in %s: %q; %s", ErrNoGroup, e.dir, id, hint)
	}
	if err := e.load(ctx, e.cases[i:i+1]); err != nil {
		return Group{}, err
	}
	return e.group(e.cases[i])
}

// Sample yields up to most groups. It takes in turn one on which the rows
// differ, one that none got right and one that all did, each kind spread over
// the tasks. An error concerns one group, or all that are left.
func (e *Evaluation) Sample(ctx context.Context, most int) iter.Seq2[Group, error] {
	return func(yield func(Group, error) bool) {
		var kinds [3][]*evalCase
		for _, c := range e.cases {
			kind := c.kind()
			kinds[kind] = append(kinds[kind], c)
		}
		var chosen []*evalCase
		for turn := range most {
			for _, cases := range kinds {
				if order := spread(len(cases), most); turn < len(order) && len(chosen) < most {
					chosen = append(chosen, cases[order[turn]])
				}
			}
		}
		if err := e.load(ctx, chosen); err != nil {
			yield(Group{}, err)
			return
		}
		for _, c := range chosen {
			if !yield(e.group(c)) {
				return
			}
		}
	}
}

// load finds the cases' questions, and where their records are.
func (e *Evaluation) load(ctx context.Context, cases []*evalCase) error {
	err := EachRecord(ctx, filepath.Join(e.dir, eval.QuestionsFile), func(q eval.Question) {
		for _, c := range cases {
			if r := &c.results[0]; r.Dataset == q.Dataset && r.TaskID == q.TaskID && r.QuestionID == q.ID {
				c.question = q
			}
		}
	})
	attempts, files := map[string]bool{}, map[string]bool{}
	for _, c := range cases {
		for _, r := range c.results {
			attempts[attemptOf(r.Key)], files[e.answersOf(r)] = true, true
		}
	}
	e.answers = map[string]map[string][2]int64{}
	for file := range files {
		if !filepath.IsLocal(file) {
			continue
		}
		spans := map[string][2]int64{}
		e.answers[file] = spans
		for l, err := range jsonl.Lines(filepath.Join(e.dir, file)) {
			if err != nil || ctx.Err() != nil {
				break // a file that cannot be read shows as its answers' missing records
			}
			// A record begins with its key, and most are not worth parsing.
			_, rest, _ := bytes.Cut(l.Text, []byte(`"key":"`))
			key, _, _ := bytes.Cut(rest, []byte(`"`))
			if attempts[attemptOf(string(key))] && json.Valid(l.Text) {
				spans[string(key)] = [2]int64{l.Offset, int64(len(l.Text))}
			}
		}
	}
	return errors.Join(err, ctx.Err())
}

// attemptOf returns what the keys of a memory and of its answers share.
func attemptOf(key string) string { return key[:max(strings.LastIndexByte(key, '/'), 0)] }

// answersOf returns the file with the records of a result's row and seed.
func (e *Evaluation) answersOf(r eval.Result) string {
	row := e.Systems[r.System]
	for _, seed := range row.Seeds {
		if r.Seed != nil && *r.Seed == seed.Seed {
			return seed.Answers
		}
	}
	return row.Answers
}

// record reads into v the value under a key of a file of answers.
func (e *Evaluation) record(file, key string, v any) error {
	at, ok := e.answers[file][key]
	if !ok {
		return fmt.Errorf("%s has no record %s", file, key)
	}
	f, err := os.Open(filepath.Join(e.dir, file))
	if err != nil {
		return err
	}
	defer f.Close()
	return json.NewDecoder(io.NewSectionReader(f, at[0], at[1])).Decode(&struct{ Value any }{v})
}

// EachRecord calls visit with each sound record of a JSON Lines file of format 1,
// and names the first that is not. A last line that is half written is no fault.
func EachRecord[T any](ctx context.Context, path string, visit func(T)) error {
	var damage error
	for l, err := range jsonl.Lines(path) {
		if err := cmp.Or(ctx.Err(), fault.Input(err)); err != nil {
			return err
		}
		var record T
		err := jsonl.DecodeAt(l, l.Text, 1, &record)
		switch {
		case err == nil:
			visit(record)
		case errors.Is(err, jsonl.ErrNewer):
			return err
		case !l.Torn():
			damage = cmp.Or(damage, err)
		}
	}
	return damage
}
