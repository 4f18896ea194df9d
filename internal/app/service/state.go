package service

import (
	"math"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/rollout"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// state is an environment as a caller sees it. Names and nulls are those of a
// batch file's columns.
type state struct {
	ID          string             `json:"id"`
	Step        int                `json:"step"`
	Done        bool               `json:"done"`
	Overflowed  bool               `json:"overflowed"`
	OutOfMoves  bool               `json:"out_of_moves"`
	Observation *observation       `json:"observation"`
	Result      *result            `json:"result"`
	Reward      *float64           `json:"reward"`
	Score       *float64           `json:"score"`
	Terms       map[string]float64 `json:"terms"`
}

type observation struct {
	Phase      trajectory.Phase `json:"phase"`
	Chunk      *int             `json:"chunk"`
	QuestionID *string          `json:"question_id"`
	PromptIDs  []int32          `json:"prompt_ids"`
	Messages   []message        `json:"messages"`
	MaxTokens  int              `json:"max_tokens"`
	Retrieved  []trajectory.Hit `json:"retrieved"`
}

type message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

type result struct {
	Actions    []action `json:"actions"`
	Prediction *string  `json:"prediction"`
	StoreSize  int      `json:"store_size"`
	Reward     float64  `json:"reward"`
}

type action struct {
	Op      trajectory.Op      `json:"op"`
	ID      *int               `json:"id"`
	Text    string             `json:"text"`
	Outcome trajectory.Outcome `json:"outcome"`
}

func (s *service) observationOf(o rollout.Turn, t task.Task) *observation {
	v := &observation{Phase: o.Phase, PromptIDs: o.AppendIDs(nil), MaxTokens: o.MaxTokens, Retrieved: []trajectory.Hit{}}
	if o.Phase == trajectory.PhaseRead {
		v.Chunk = &o.Index
	} else if len(t.Questions) > 0 {
		v.QuestionID = &t.Questions[o.Index].ID
	}
	system, user := o.Messages(s.prompts.Tokenizer.Defuse)
	if system != "" {
		v.Messages = append(v.Messages, message{"system", system})
	}
	v.Messages = append(v.Messages, message{"user", user})
	v.Retrieved = append(v.Retrieved, o.Retrieved...)
	return v
}

// termsOf is never nil.
func termsOf(m trajectory.Trajectory) map[string]float64 {
	if m.Details == nil || m.Details.Terms == nil {
		return map[string]float64{}
	}
	return m.Details.Terms
}

func resultOf(r *env.Result) *result {
	if r == nil {
		return nil
	}
	v := &result{Actions: make([]action, len(r.Actions)), StoreSize: r.StoreSize, Reward: r.Reward}
	if r.Answer != "" {
		v.Prediction = &r.Answer
	}
	for i, a := range r.Actions {
		v.Actions[i] = action{Op: a.Op, Text: a.Text, Outcome: a.Outcome}
		if a.ID > 0 && a.ID <= math.MaxInt32 {
			v.Actions[i].ID = &a.ID
		}
	}
	return v
}
