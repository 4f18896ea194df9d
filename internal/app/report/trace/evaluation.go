package trace

import (
	"bytes"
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
// repeat is a group, whose members are the evaluation's rows.
type Evaluation struct {
	eval.Summary
	dir   string
	cases []*evalCase // in the order of the results
	// answers has, by file, where the records of the wanted attempts lie.
	answers map[string]map[string][2]int64
}

type caseKey struct {
	dataset, task, question string
	repeat                  int
}

type evalCase struct {
	caseKey
	order, right, wrong, failed int
	// Only for the cases that are to be shown.
	question eval.Question
	results  []eval.Result
}

// OpenEvaluation opens a finished evaluation's folder.
func OpenEvaluation(ctx context.Context, dir string) (_ *Evaluation, err error) {
	e := &Evaluation{dir: dir}
	e.Summary, err = eval.ReadSummary(dir)
	if err != nil {
		return nil, err
	}
	known := map[caseKey]*evalCase{}
	return e, EachRecord(ctx, filepath.Join(dir, eval.ResultsFile), func(r eval.Result) {
		c := known[keyOf(r)]
		if c == nil {
			c = &evalCase{caseKey: keyOf(r), order: len(e.cases)}
			known[c.caseKey], e.cases = c, append(e.cases, c)
		}
		switch {
		case r.Reward != nil: // neither right nor wrong
		case r.Correct == nil:
			c.failed++
		case *r.Correct:
			c.right++
		default:
			c.wrong++
		}
	})
}

// tally keeps failed answers apart, as they are in no score.
func (c *evalCase) tally() string {
	var parts []string
	if scored := c.right + c.wrong; scored > 0 {
		parts = append(parts, fmt.Sprintf("%d of %d right", c.right, scored))
	}
	if c.failed > 0 {
		parts = append(parts, fmt.Sprintf("%d failed", c.failed))
	}
	return strings.Join(parts, ", ")
}

func keyOf(r eval.Result) caseKey { return caseKey{r.Dataset, r.TaskID, r.QuestionID, r.Repeat} }

// Len returns the number of groups.
func (e *Evaluation) Len() int { return len(e.cases) }

// id is TASK/QUESTION, then /REPEAT and @DATASET if there are several of those.
func (e *Evaluation) id(c *evalCase) string {
	id := c.task + "/" + c.caseKey.question
	if e.Repeats > 1 {
		id += fmt.Sprint("/", c.repeat)
	}
	if len(e.Datasets) > 1 {
		id += "@" + c.dataset
	}
	return id
}

// Find returns the group with an id, or the first whose id begins with those parts.
func (e *Evaluation) Find(ctx context.Context, id string) (Group, error) {
	i := slices.IndexFunc(e.cases, func(c *evalCase) bool { return e.id(c) == id })
	if i < 0 {
		i = slices.IndexFunc(e.cases, func(c *evalCase) bool {
			return strings.HasPrefix(e.id(c), id+"/") || strings.HasPrefix(e.id(c), id+"@")
		})
	}
	if i < 0 {
		hint := "it has no results"
		if len(e.cases) > 0 {
			hint = fmt.Sprintf("give a task_id and question_id of %s, as in %q", eval.ResultsFile, e.id(e.cases[0]))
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
			kind := 0
			if c.right == 0 {
				kind = 1
			} else if c.wrong == 0 {
				kind = 2
			}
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

// load finds the cases' results and questions, and where their records are.
func (e *Evaluation) load(ctx context.Context, cases []*evalCase) error {
	wanted, attempts := map[caseKey]*evalCase{}, map[string]bool{}
	for _, c := range cases {
		wanted[c.caseKey], c.results = c, nil
	}
	err := EachRecord(ctx, filepath.Join(e.dir, eval.ResultsFile), func(r eval.Result) {
		if c := wanted[keyOf(r)]; c != nil && e.Systems[r.System] != nil {
			c.results, attempts[attemptOf(r.Key)] = append(c.results, r), true
		}
	})
	if err != nil {
		return err
	}
	err = EachRecord(ctx, filepath.Join(e.dir, eval.QuestionsFile), func(q eval.Question) {
		for _, c := range cases {
			if c.dataset == q.Dataset && c.task == q.TaskID && c.caseKey.question == q.ID {
				c.question = q
			}
		}
	})
	e.answers = map[string]map[string][2]int64{}
	for _, row := range e.Systems {
		if row == nil || e.answers[row.Answers] != nil || !filepath.IsLocal(row.Answers) {
			continue
		}
		spans := map[string][2]int64{}
		e.answers[row.Answers] = spans
		for l, err := range jsonl.Lines(filepath.Join(e.dir, row.Answers)) {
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

// record reads into v the value under a key of a row's answers.
func (e *Evaluation) record(row *eval.System, key string, v any) error {
	at, ok := e.answers[row.Answers][key]
	if !ok {
		return fmt.Errorf("%s has no record %s", row.Answers, key)
	}
	f, err := os.Open(filepath.Join(e.dir, row.Answers))
	if err != nil {
		return err
	}
	defer f.Close()
	return json.NewDecoder(io.NewSectionReader(f, at[0], at[1])).Decode(&struct{ Value any }{v})
}
