package demos

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/memroll/memroll/internal/data/tasklist"
	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// format is that of `grpo export --format sft`, whose lines have more fields.
const format = 1

// A line is one step. The trainer encodes the completion, and ends it as the
// model's chat template ends a turn.
type line struct {
	Format        int              `json:"format"`
	TaskID        string           `json:"task_id"`
	Step          int              `json:"step"`
	Phase         trajectory.Phase `json:"phase"`
	TokenizerHash string           `json:"tokenizer_hash"`
	PromptIDs     []int32          `json:"prompt_ids"`
	Prompt        string           `json:"prompt"`
	Completion    string           `json:"completion"`
	// TrainedOn is on a task's first line.
	TrainedOn *tasklist.TrainedTask `json:"trained_on,omitempty"`
}

// Summary counts what was written and what was skipped.
type Summary struct {
	Tasks     int `json:"tasks"`
	Questions int `json:"questions"`
	Steps     int `json:"steps"`
	// A task is skipped if all of its questions are.
	SkippedTasks     int            `json:"skipped_tasks"`
	SkippedQuestions int            `json:"skipped_questions"`
	Reasons          map[Reason]int `json:"skipped_questions_by_reason"`
}

// Write demonstrates each task in JSON Lines. It is an error if all are skipped.
func Write(ctx context.Context, w io.Writer, p Player, t *tokenizer.Tokenizer, tasks tasklist.Tasks) (Summary, error) {
	sum, out := Summary{Reasons: map[Reason]int{}}, json.NewEncoder(w)
	out.SetEscapeHTML(false)
	for i := range tasks.Len() {
		if ctx.Err() != nil {
			return sum, context.Cause(ctx)
		}
		one, err := tasks.Task(i)
		if err != nil {
			return sum, err
		}
		d, err := p.Play(ctx, one)
		if err != nil {
			return sum, fmt.Errorf("task %s: %w", one.ID, err)
		}
		record := tasklist.TrainedOn(one)
		for _, s := range d.Steps {
			ids := s.AppendIDs(nil)
			if err := out.Encode(line{format, one.ID, s.Number, s.Phase, t.Hash(), ids, t.Decode(ids), s.Completion, record}); err != nil {
				return sum, err
			}
			record = nil
		}
		sum.add(one, d)
	}
	if sum.Tasks == 0 {
		return sum, fault.Inputf("no task could be demonstrated: %s", sum.Why())
	}
	return sum, nil
}

func (s *Summary) add(t task.Task, d Demonstration) {
	if len(d.Steps) == 0 {
		s.SkippedTasks++
	} else {
		s.Tasks++
	}
	s.Steps += len(d.Steps)
	s.Questions += len(t.Questions) - len(d.Skipped)
	s.SkippedQuestions += len(d.Skipped)
	for _, why := range d.Skipped {
		s.Reasons[why]++
	}
}

// Why says in words why questions were skipped.
func (s Summary) Why() string {
	var parts []string
	for _, r := range []struct {
		Reason
		words string
	}{
		{NoEvidence, `no "evidence" labels`},
		{NotSpelt, "an answer that the evidence does not spell"},
		{NotShown, "an answer that the memory did not show (see env.top_k, env.extra_answer_tries and sampling.max_tokens)"},
		{OverLimit, "a step over a limit (see env.capacity, sampling.max_tokens and policy.context_tokens)"},
	} {
		if n := s.Reasons[r.Reason]; n > 0 {
			parts = append(parts, fmt.Sprintf("%d with %s", n, r.words))
		}
	}
	return "of the questions, " + strings.Join(parts, "; ")
}
