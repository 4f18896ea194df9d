package hooks

import (
	"bytes"
	"encoding/json"
	"slices"
	"sync"

	"github.com/memroll/memroll/internal/hooks/python"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// Task is a task that is encoded once, for all of its trajectories. It is safe for concurrent use.
type Task struct {
	id   string
	json func() ([]byte, error)
}

// NewTask does no work until a trajectory needs it.
func NewTask(t task.Task) *Task {
	return &Task{id: t.ID, json: sync.OnceValues(func() ([]byte, error) {
		t.Documents, t.Questions = list(t.Documents), list(slices.Clone(t.Questions))
		for i := range t.Questions {
			t.Questions[i].Answers = list(t.Questions[i].Answers)
		}
		line, err := t.AsWritten()
		return bytes.TrimSpace(line), err
	})}
}

// Attempt is a graded trajectory with its details.
type Attempt struct {
	*trajectory.Trajectory
	// Origin is nil for an episode whose completions came from a caller.
	Origin *Origin
	// PromptTokens has each step's count. It is nil if the steps have their prompt ids.
	PromptTokens []int
}

// Origin says where in a run a trajectory was sampled.
type Origin struct {
	GroupID string
	Place   int
	Member  int
}

// argument is what a function gets besides the task. docs/reference/reward.md specifies it.
type argument struct {
	Steps       []step             `json:"steps"`
	Predictions map[string]string  `json:"predictions"`
	Memory      []trajectory.Entry `json:"memory"`
	Scratchpad  string             `json:"scratchpad"`
	Score       float64            `json:"score"`
}

// step has the columns of a batch file, less those that have a value for each
// token and those that only a whole scored group has.
type step struct {
	TaskID        string           `json:"task_id"`
	GroupID       *string          `json:"group_id"`
	Member        *int             `json:"member"`
	Step          int              `json:"step"`
	Phase         trajectory.Phase `json:"phase"`
	Chunk         *int             `json:"chunk"`
	QuestionID    *string          `json:"question_id"`
	Prediction    *string          `json:"prediction"`
	PolicyVersion *int64           `json:"policy_version"`
	Completion    string           `json:"completion"`
	FinishReason  *string          `json:"finish_reason"`
	Actions       []action         `json:"actions"`
	Retrieved     []trajectory.Hit `json:"retrieved"`
	Place         *int             `json:"place"`
	Seed          *int64           `json:"seed"`
	MaxTokens     int              `json:"max_tokens"`
	StoreSize     int              `json:"store_size"`
	Overflowed    bool             `json:"overflowed"`

	PromptTokens     int     `json:"prompt_tokens"`
	CompletionTokens *int    `json:"completion_tokens"`
	Observation      *string `json:"observation"`
	StepReward       float64 `json:"step_reward"`
	ByAnswerer       bool    `json:"by_answerer"`
}

type action struct {
	Op      trajectory.Op      `json:"op"`
	ID      *int               `json:"id"`
	Text    string             `json:"text"`
	Outcome trajectory.Outcome `json:"outcome"`
}

// Argument returns the JSON that a function gets for an attempt at t.
func (t *Task) Argument(a Attempt) (python.Argument, error) {
	encoded, err := t.json()
	if err != nil {
		return python.Argument{}, err
	}
	d := a.Details
	arg := argument{
		Steps: make([]step, len(a.Steps)), Predictions: a.Predictions(),
		Memory: list(d.Memory), Scratchpad: d.Scratchpad, Score: d.Score,
	}
	for i := range arg.Steps {
		arg.Steps[i] = t.step(a, i)
	}
	rest, err := json.Marshal(arg)
	return python.Argument{TaskID: t.id, Task: encoded, Rest: rest}, err
}

func (t *Task) step(a Attempt, index int) step {
	s := &a.Steps[index]
	out := step{
		TaskID: t.id, Step: index, Phase: s.Phase, Chunk: known(s.Chunk, s.Phase == trajectory.PhaseRead),
		QuestionID: known(s.QuestionID, s.QuestionID != ""), Prediction: known(s.Prediction, s.Prediction != ""),
		Completion: s.Completion, Actions: make([]action, len(s.Actions)), Retrieved: list(s.Retrieved),
		MaxTokens: s.MaxTokens, StoreSize: s.StoreSize, Overflowed: a.Overflowed,
		PromptTokens:     len(s.PromptIDs),
		CompletionTokens: known(len(s.CompletionIDs), len(s.CompletionIDs) > 0 || s.Completion == "" || s.ByAnswerer),
		Observation:      known(s.Observation, s.Phase == trajectory.PhasePlay), StepReward: s.Reward,
		ByAnswerer: s.ByAnswerer,
	}
	if a.PromptTokens != nil {
		out.PromptTokens = a.PromptTokens[index]
	}
	if o := a.Origin; o != nil {
		out.GroupID, out.Place, out.Member = &o.GroupID, &o.Place, &o.Member
		out.PolicyVersion, out.Seed, out.FinishReason = &s.PolicyVersion, &s.Seed, &s.FinishReason
	}
	for i, done := range s.Actions {
		out.Actions[i] = action{done.Op, known(done.ID, done.NamesEntry()), done.Text, done.Outcome}
	}
	return out
}

// known returns a value that is null unless it is known.
func known[T any](value T, is bool) *T {
	if !is {
		return nil
	}
	return &value
}

// list returns items in a form that is never null.
func list[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}
