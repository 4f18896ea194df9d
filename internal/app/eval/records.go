package eval

import (
	"fmt"
	"strings"

	"github.com/memroll/memroll/internal/app/eval/diagnose"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/store"
	"github.com/memroll/memroll/trajectory"
)

// Result is a line of results.jsonl: one system's answer to one question.
type Result struct {
	Format     int    `json:"format"`
	System     string `json:"system"`
	TaskID     string `json:"task_id"`
	QuestionID string `json:"question_id"`
	Prediction string `json:"prediction"`
	// The scores are null for a failure, which is not a wrong answer. If it is the judge's, only Correct is.
	EM      *float64 `json:"em"`
	F1      *float64 `json:"f1"`
	Correct *bool    `json:"correct"`
	Error   string   `json:"error,omitempty"`
	// Reward takes the place of the three scores in an environment that gives rewards.
	Reward *float64 `json:"reward,omitempty"`

	Dataset      string `json:"dataset"`
	Documents    int    `json:"documents"`
	Repeat       int    `json:"repeat"`
	Seed         *int64 `json:"seed,omitempty"` // only if the row has several
	Category     string `json:"category,omitempty"`
	Unanswerable bool   `json:"unanswerable,omitempty"`

	Why               diagnose.Class `json:"why,omitempty"`
	InvalidActions    int            `json:"invalid_actions,omitempty"`
	OracleCorrect     *bool          `json:"oracle_correct,omitempty"`
	EvidenceRecall    *float64       `json:"evidence_recall,omitempty"`
	EvidencePreserved *float64       `json:"evidence_preserved,omitempty"`
	// Key finds the [Answer] in the system's answers file.
	Key string `json:"key,omitempty"`
}

// Memory is the record of what a system made of a task's documents.
type Memory struct {
	memoryCost
	// Trace is there for a system that plays episodes.
	Trace *Trace `json:"trace,omitempty"`
	// Kept says of each withdrawn value whether the memory, as far as it is listed, has it.
	Kept []bool `json:"withdrawn_kept,omitempty"`
}

type memoryCost struct {
	Usage       memsys.Usage `json:"usage"`
	WallSeconds float64      `json:"wall_seconds"`
	Units       int          `json:"units"`
	Tokens      int          `json:"tokens"`
	// Unlisted says that the system cannot tell all that it holds, so its size is not known.
	Unlisted bool `json:"unlisted,omitempty"`
}

// buildTime is how long a saved memory took to build, which the memory cannot know.
type buildTime struct {
	WallSeconds float64 `json:"wall_seconds"`
}

// Trace is how the reading built a memory.
type Trace struct {
	Entries []Entry `json:"entries"`
	// Chunks has the positions of each chunk's documents.
	Chunks     [][]memsys.Source `json:"chunks"`
	Steps      []Step            `json:"steps"`
	Scratchpad string            `json:"scratchpad"`
}

// Entry is all that was written under one id, oldest version first.
type Entry struct {
	ID       int       `json:"id"`
	Versions []Version `json:"versions"`
}

// Version is an entry's text from a step on, or its deletion.
type Version struct {
	Text    string `json:"text,omitempty"`
	Deleted bool   `json:"deleted,omitempty"`
	Step    int    `json:"step"`
	Chunk   int    `json:"chunk"`
}

// Step is what one prompt showed of the memory, and what the policy did.
type Step struct {
	Shown      []Unit   `json:"shown,omitempty"`
	Scratchpad string   `json:"scratchpad,omitempty"`
	Query      string   `json:"query,omitempty"`
	Completion string   `json:"completion"`
	Actions    []Action `json:"actions,omitempty"`
	// Observation and Reward are what an environment that is not built in showed, and paid for the step.
	Observation string  `json:"observation,omitempty"`
	Reward      float64 `json:"reward,omitempty"`
}

// Action is one operation and its outcome.
type Action struct {
	Op      trajectory.Op      `json:"op"`
	ID      int                `json:"id,omitempty"`
	Text    string             `json:"text,omitempty"`
	Outcome trajectory.Outcome `json:"outcome"`
}

// Unit is a piece of memory as it was shown.
type Unit struct {
	Text    string          `json:"text"`
	Entry   int             `json:"entry,omitempty"`
	Sources []memsys.Source `json:"sources,omitempty"`
}

// Answer is the record of one question's answer, before any scoring.
type Answer struct {
	// Memory is the key of the [Memory] that it came from.
	Memory      string       `json:"memory"`
	Text        string       `json:"text"`
	Usage       memsys.Usage `json:"usage"`
	WallSeconds float64      `json:"wall_seconds"`
	// Reward is the episode's, in an environment that gives rewards.
	Reward float64 `json:"reward,omitempty"`
	// Overflowed says that there is no text because the policy's own memory filled the context.
	Overflowed bool `json:"overflowed,omitempty"`
	// OutOfMoves says that the limit on moves ended the episode.
	OutOfMoves bool `json:"out_of_moves,omitempty"`
	// AfterFailure says that it went without an earlier question, which failed. The next run asks it again.
	AfterFailure bool `json:"after_failure,omitempty"`
	// Kept is the last answer's, and says of each withdrawn value whether the scratchpad then has it.
	Kept []bool `json:"withdrawn_kept,omitempty"`
	// Units are a sample for reading: the first few that were shown, cut short.
	// They are whole if a wrong answer's class rests on them.
	Units []Unit `json:"units,omitempty"`
	Steps []Step `json:"steps,omitempty"`
	// The rest needs evidence labels, and a system that gives its units' sources.
	Recall    *float64 `json:"evidence_recall,omitempty"`
	Preserved *float64 `json:"evidence_preserved,omitempty"`
	GoldUnits []string `json:"gold_units,omitempty"`
}

// A system may show a whole task for each question, which is too much to keep.
const (
	unitsKept = 20
	textKept  = 2000
)

func clip(text string) string {
	if len(text) <= textKept {
		return strings.Clone(text)
	}
	return strings.ToValidUTF8(text[:textKept], "") + "…"
}

func attemptKey(info taskInfo, place, repeat int) string {
	return fmt.Sprintf("%s/%d/%d", info.digest, place, repeat)
}

func answerKey(attempt string, question int) string { return fmt.Sprintf("%s/q%d", attempt, question) }

func oracleKey(a *Answer, question int) string { return fmt.Sprintf("%s/oracle%d", a.Memory, question) }

func recordUnits(units []memsys.Unit, whole bool) (kept []Unit) {
	for i, u := range units {
		if !whole {
			u.Text = clip(u.Text)
			if i == unitsKept {
				break
			}
		}
		kept = append(kept, Unit{Text: u.Text, Entry: u.Entry, Sources: u.Sources})
	}
	return kept
}

func recordStep(s memsys.Step) Step {
	return Step{
		Scratchpad: s.Scratchpad, Query: s.Query, Completion: s.Completion, Observation: s.Observation, Reward: s.Reward,
		Shown:   mapped(s.Shown, func(u memsys.Unit) Unit { return Unit{Text: u.Text, Entry: u.Entry} }),
		Actions: mapped(s.Actions, func(a trajectory.Action) Action { return Action(a) }),
	}
}

func recordTrace(t *memsys.Trace) *Trace {
	if t == nil {
		return nil
	}
	version := func(v store.Version) Version { return Version{v.Text, v.Deleted, v.Source.Step, v.Source.Chunk} }
	entry := func(e store.Entry) Entry { return Entry{e.ID, mapped(e.Versions, version)} }
	return &Trace{Entries: mapped(t.Entries, entry), Chunks: t.Chunks, Steps: mapped(t.Steps, recordStep), Scratchpad: t.Scratchpad}
}

// texts sorts all that the policy wrote by what had become of it when a was given.
// If another model gave it, that one saw only its units.
func (t *Trace) texts(a *Answer, byPolicy bool) (texts diagnose.Texts) {
	add := func(to *[]string, text string) {
		if text != "" {
			*to = append(*to, text)
		}
	}
	if byPolicy {
		for _, s := range a.Steps {
			add(&texts.Shown, s.Scratchpad)
			for _, u := range s.Shown {
				add(&texts.Shown, u.Text)
			}
		}
	}
	for _, u := range a.Units {
		add(&texts.Shown, u.Text)
	}
	for _, e := range t.Entries {
		for i, v := range e.Versions {
			switch {
			case v.Deleted:
			case i == len(e.Versions)-1:
				add(&texts.Live, v.Text)
			case e.Versions[i+1].Deleted:
				add(&texts.Deleted, v.Text)
			default:
				add(&texts.Overwritten, v.Text)
			}
		}
	}
	// A scratchpad is always shown, so one that was not had been overwritten.
	for _, s := range t.Steps {
		add(&texts.Overwritten, s.Scratchpad)
	}
	add(&texts.Overwritten, t.Scratchpad)
	return texts
}
