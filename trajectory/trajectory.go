// Package trajectory holds the records of a rollout: step, trajectory and
// group. It knows nothing of how they are produced, scored or stored.
package trajectory

import "slices"

// Phase is the part of an episode that a step belongs to.
type Phase string

// The phases of an episode. Document QA has the first two, a web task the third,
// and any other environment the last.
const (
	PhaseRead   Phase = "read"
	PhaseAnswer Phase = "answer"
	PhaseAct    Phase = "act"
	PhasePlay   Phase = "play"
)

// Op is the kind of an action.
type Op string

// The operations that a policy can write.
const (
	Create     Op = "create"
	Read       Op = "read"
	Update     Op = "update"
	Delete     Op = "delete"
	Scratchpad Op = "scratchpad"
	Answer     Op = "answer"
	Search     Op = "search"
	OpenURL    Op = "open_url"
	// Act is a move in an environment that is not built in.
	Act Op = "action"
)

// OnMemory reports whether op works on the memory. Any other is a move in the environment.
func (op Op) OnMemory() bool {
	return op == Create || op == Read || op == Update || op == Delete || op == Scratchpad
}

// Ops returns the operations of every task, in the order in which reports list them.
func Ops() []Op { return []Op{Create, Read, Update, Delete, Scratchpad, Answer} }

// WebOps returns the operations that web tasks add.
func WebOps() []Op { return []Op{Search, OpenURL} }

// Outcome says what became of an action.
type Outcome string

// The outcomes of an action. Only an applied action changes anything.
const (
	Applied    Outcome = "applied"
	UnknownID  Outcome = "unknown_id"
	Malformed  Outcome = "malformed"
	Dropped    Outcome = "dropped"
	Full       Outcome = "full"
	WrongPhase Outcome = "wrong_phase"
)

// Outcomes returns every outcome, in the order in which reports list them.
func Outcomes() []Outcome {
	return []Outcome{Applied, UnknownID, Malformed, Dropped, Full, WrongPhase}
}

// Invalid reports whether an action with this outcome was the policy's mistake.
// Finding the store full is none.
func (o Outcome) Invalid() bool { return o != Applied && o != Full }

// Action is one operation that a completion asked for.
type Action struct {
	Op Op `json:"Op"`
	// ID is the entry that an applied Create, Update or Delete touched. In a
	// refused Update or Delete it is the number that the policy wrote.
	// Otherwise it is 0.
	ID int `json:"ID"`
	// Text is the argument, without the id.
	Text    string  `json:"Text"`
	Outcome Outcome `json:"Outcome"`
}

// NamesEntry reports whether ID is a number that an entry could have. A policy can write any.
func (a Action) NamesEntry() bool { return a.ID != 0 && a.ID == int(int32(a.ID)) }

// Hit is a retrieved entry and its cosine similarity to the query.
type Hit struct {
	ID    int     `json:"id"`
	Score float32 `json:"score"`
}

// The reasons for which a completion ends.
const (
	FinishStop   = "stop"   // the model ended it
	FinishLength = "length" // it was cut off at its token budget
)

// Step is one fresh prompt and one completion.
type Step struct {
	Phase Phase
	// Chunk is the chunk shown, from 0. It has a meaning in the read phase only.
	Chunk int
	// QuestionID is the question asked, in the answer and act phases.
	QuestionID string
	// Prediction is the answer given in this step; empty if there was none.
	Prediction string

	// ByAnswerer says that a fixed second model wrote the completion. The step then
	// has no completion ids or logprobs, and the policy's version and prompt ids.
	ByAnswerer bool
	// PolicyVersion is that of the weights that wrote the completion.
	PolicyVersion int64
	// Seed and MaxTokens are those of the request.
	Seed      int64
	MaxTokens int

	// PromptIDs and CompletionIDs are as sent and as received. Logprobs has
	// one value for each completion id.
	PromptIDs     []int32
	CompletionIDs []int32
	Logprobs      []float32
	// A group's steps with one PrefixID have the same first SharedPrefixLen
	// prompt ids.
	PrefixID        int
	SharedPrefixLen int

	// Observation is what the environment showed, in the play phase.
	Observation  string
	Completion   string
	FinishReason string
	Actions      []Action
	// Retrieved is what this step's prompt showed, best first.
	Retrieved []Hit
	// StoreSize is the number of live entries after this step's actions.
	StoreSize int
	// Reward is what the environment paid for this step. The built-in ones pay nothing.
	Reward float64
}

// Trajectory is one attempt at a task.
type Trajectory struct {
	Steps  []Step
	Reward float64
	// Advantage compares the reward with those of the group's other members.
	Advantage float64
	// StepAdvantages has a value for each step, or is nil if every step has
	// Advantage. [Trajectory.StepAdvantage] reads either.
	StepAdvantages []float64
	// Details is nil in a run of a built-in environment with the default reward, credit and phase.
	Details *Details
	// Overflowed says that its own memory made the prompt after its last step
	// fill the context. It ended there, and its open questions score 0. That step's
	// reward includes what the environment paid for an empty move at each that was left.
	Overflowed bool
	// OutOfMoves says that the limit on moves ended it, and not its environment.
	OutOfMoves bool
}

// Return is the sum of the steps' rewards.
func (t Trajectory) Return() float64 {
	sum := 0.0
	for _, s := range t.Steps {
		sum += s.Reward
	}
	return sum
}

// Details is what reward terms and credit need beyond the steps. It is stored
// with them, so that both can be computed again without a model or a tokenizer.
type Details struct {
	// Score is the built-in reward. The terms are added to it, unless there is a Function.
	Score float64 `json:"score"`
	// Scores has every question's score, by its id.
	Scores map[string]float64 `json:"scores,omitempty"`
	// Function has the named numbers that a user's function gave in place of the
	// score. It is nil if there was none, and empty if that gave no names.
	Function map[string]float64 `json:"function,omitzero"`
	// Terms has those, and what each built-in term added with its weight, by name.
	Terms map[string]float64 `json:"terms,omitempty"`
	// Memory is the live entries at the end, by id, and Scratchpad the note.
	Memory     []Entry `json:"memory,omitempty"`
	Scratchpad string  `json:"scratchpad,omitempty"`
	// AfterReading is the note and the query as the reading left them, less any that was empty.
	AfterReading []string `json:"after_reading,omitempty"`
	// Chunks has, for each chunk, the positions in the task of the documents that it shows.
	Chunks [][]int `json:"chunks,omitempty"`
}

// Entry is a live entry of the memory.
type Entry struct {
	ID   int    `json:"id"`
	Text string `json:"text"`
}

// Shaped reports whether terms or a user's function had a part in the reward.
func (t Trajectory) Shaped() bool {
	return t.Details != nil && (t.Details.Function != nil || len(t.Details.Terms) > 0)
}

// Score returns the built-in reward, without terms or a user's function.
func (t Trajectory) Score() float64 {
	if t.Details == nil {
		return t.Reward
	}
	return t.Details.Score
}

// StepAdvantage returns the advantage with which a step is trained.
func (t Trajectory) StepAdvantage(step int) float64 {
	if t.StepAdvantages == nil {
		return t.Advantage
	}
	return t.StepAdvantages[step]
}

// Predictions returns the answers given, by question id. A question that
// went unanswered is absent.
func (t Trajectory) Predictions() map[string]string {
	given := map[string]string{}
	for _, s := range t.Steps {
		if s.Prediction != "" {
			given[s.QuestionID] = s.Prediction
		}
	}
	return given
}

// Group is the trajectories, or members, of one task.
type Group struct {
	ID     string
	TaskID string
	// Place is the group's position in its run, from 0. Places that were set
	// aside leave gaps.
	Place   int
	Members []Trajectory
}

// HasSignal reports whether any step has an advantage other than zero.
func (g Group) HasSignal() bool {
	nonzero := func(a float64) bool { return a != 0 }
	for _, m := range g.Members {
		if m.StepAdvantages == nil && m.Advantage != 0 || slices.ContainsFunc(m.StepAdvantages, nonzero) {
			return true
		}
	}
	return false
}

// MeanReward returns the mean of the members' rewards, or 0 with no members.
func (g Group) MeanReward() float64 {
	if len(g.Members) == 0 {
		return 0
	}
	sum := 0.0
	for _, m := range g.Members {
		sum += m.Reward
	}
	return sum / float64(len(g.Members))
}
