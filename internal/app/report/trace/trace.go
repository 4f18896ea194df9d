// Package trace tells what happened in stored trajectories: what each step
// showed, what the policy did, and what that changed. It only reads the folders
// of runs and evaluations, and leaves out what they cannot establish.
package trace

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/trajectory"
)

// Group is attempts at one task: the members of a run's group, or the rows of
// an evaluation on one question.
type Group struct {
	ID string `json:"id"`
	// Title says where in its folder the group is, and how it did.
	Title  string `json:"title"`
	TaskID string `json:"task"`
	// Order sorts the groups of one folder.
	Order     int        `json:"order"`
	Questions []Question `json:"questions"`
	// Played says that an environment gave the rewards, so there are no questions or gold answers.
	// Fields are then the task's own, as JSON, if they are known.
	Played bool   `json:"played,omitempty"`
	Fields string `json:"fields,omitempty"`
	// Shaped says that a score may be any number, and is no share of right answers.
	Shaped bool `json:"shaped,omitempty"`
	// Chunks are what the read steps showed, as far as that is known.
	Chunks []Passage `json:"chunks,omitempty"`
	// Documents are the task's, given if the chunks are not known.
	Documents []Passage `json:"documents,omitempty"`
	Members   []Member  `json:"members"`
	// Notes say what is missing or was cut.
	Notes []string `json:"notes,omitempty"`
}

// Question is a question with its gold answers and labelled evidence.
type Question struct {
	Text     string    `json:"text"`
	Golds    []string  `json:"golds,omitempty"`
	Evidence []Passage `json:"evidence,omitempty"`
}

// Passage is text from a task's documents.
type Passage struct {
	Label string `json:"label"`
	Spans []Span `json:"spans,omitempty"`
}

// Span is a stretch of a passage. Evidence is by the task's labels.
type Span struct {
	Text     string `json:"text"`
	Evidence bool   `json:"evidence,omitempty"`
}

// Member is one attempt.
type Member struct {
	Name string `json:"name"`
	// Score is nil for a failure. Result puts it in words.
	Score  *float64 `json:"score"`
	Result string   `json:"result"`
	Steps  []Step   `json:"steps"`
	// Skipped says that steps were left out, so the actions do not add up to the store.
	Skipped bool `json:"skipped,omitempty"`
}

// Step is one prompt and one completion.
type Step struct {
	// Number counts from 0, as in a batch file.
	Number int `json:"number"`
	// Stage is equal among steps that face the same chunk or question.
	Stage Stage `json:"stage"`
	// Chunk indexes the group's, or is nil.
	Chunk *int `json:"chunk,omitempty"`
	// Seen is what a step with no chunk or question observed, such as a page or search results.
	Seen string `json:"seen,omitempty"`
	// Prompt is the whole prompt, in two parts if the chunk goes between them.
	Prompt []string `json:"prompt,omitempty"`

	// Scratchpad, Query and Retrieved are the memory as the step found it.
	Scratchpad Note    `json:"scratchpad,omitzero"`
	Query      string  `json:"query,omitempty"`
	Retrieved  []Entry `json:"retrieved,omitempty"`

	Thinking string   `json:"thinking,omitempty"`
	Reply    string   `json:"reply,omitempty"`
	Actions  []Action `json:"actions,omitempty"`
	// Reward is what the environment paid, if it gives the rewards.
	Reward *float64 `json:"reward,omitempty"`
	// Verdict is on the answer that the step gave.
	Verdict string `json:"verdict,omitempty"`
	// Facts are short figures, and Warning what a reader must not miss.
	Facts   string `json:"facts,omitempty"`
	Warning string `json:"warning,omitempty"`
}

// Stage is a place in an episode. Stages sort by Asking and then by Index.
type Stage struct {
	Asking bool   `json:"asking,omitempty"`
	Index  int    `json:"index"`
	Title  string `json:"title"`
}

// Note is text in a memory.
type Note struct {
	Text string `json:"text,omitempty"`
	// Gold says that it spells a gold answer, which is a string heuristic.
	Gold bool `json:"gold,omitempty"`
}

// Entry is a retrieved entry, or another system's unit, which has no ID.
type Entry struct {
	Note
	ID    int      `json:"id,omitempty"`
	Score *float32 `json:"score,omitempty"`
}

// Action is an operation, its outcome, and the text that it replaced or removed.
type Action struct {
	Note
	Op      trajectory.Op      `json:"op"`
	ID      int                `json:"id,omitempty"`
	Outcome trajectory.Outcome `json:"outcome"`
	Was     Note               `json:"was,omitzero"`
}

// Ranked returns the positions of g's members, best first, and failures last.
func (g Group) Ranked() []int {
	order := make([]int, len(g.Members))
	for i := range order {
		order[i] = i
	}
	score := func(i int) float64 { return *cmp.Or(g.Members[i].Score, new(math.Inf(-1))) }
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(score(b), score(a)) })
	return order
}

// FindMember returns the index of the member that a user names: by its number or row, or as best or worst.
func (g Group) FindMember(which string) (int, error) {
	var names []string
	for _, m := range g.Members {
		names = append(names, strings.TrimPrefix(m.Name, "member "))
	}
	ranked := g.Ranked()
	switch {
	case slices.Contains(names, which):
		return slices.Index(names, which), nil
	case which == "best" && len(ranked) > 0:
		return ranked[0], nil
	case which == "worst" && len(ranked) > 0:
		return ranked[len(ranked)-1], nil
	}
	return 0, fault.Inputf("%q has no member %q; choose best, worst or one of %s", g.ID, which, Visible(strings.Join(names, ", ")))
}
