package audit

import (
	"fmt"
	"maps"
	"slices"

	"github.com/memroll/memroll/internal/app/report/trace"
	"github.com/memroll/memroll/internal/platform/clip"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// rebuildDetails gives a member that was stored without details those that it
// had, less the chunks and each question's score. It fails where it would have to guess.
func rebuildDetails(run *trace.Run, t task.Task, m *trajectory.Trajectory) error {
	if !task.BuiltIn(t.Env) {
		return fault.Inputf("what the environment %s showed and paid at each step was not stored; sample it again with the reward that you want", t.Env)
	}
	memory, err := replayEntries(m.Steps)
	if err != nil {
		return err
	}
	note, err := asKept(run, trajectory.Scratchpad, lastNote(run, t, *m))
	if err != nil {
		return err
	}
	d := &trajectory.Details{Score: m.Reward, Memory: memory, Scratchpad: note}
	for _, op := range []trajectory.Op{trajectory.Scratchpad, trajectory.Read} {
		text, err := asKept(run, op, lastWhileReading(m.Steps, op))
		if err != nil {
			return err
		}
		if text != "" {
			d.AfterReading = append(d.AfterReading, text)
		}
	}
	m.Details = d
	return nil
}

// asKept cuts a note or a query as the run did.
func asKept(run *trace.Run, op trajectory.Op, written string) (string, error) {
	what, setting, tokens := "note", "env.scratchpad_tokens", run.Config.Env.ScratchpadTokens
	if op == trajectory.Read {
		what, setting, tokens = "query", "env.query_tokens", run.Config.Env.QueryTokens
	}
	if clip.SurelyFits(tokens, written) {
		return written, nil
	}
	kept, err := run.Note(written, tokens)
	if err != nil {
		return "", fault.Inputf("a long %s may have been cut to %s, and %w", what, setting, err)
	}
	return kept, nil
}

func lastWhileReading(steps []trajectory.Step, op trajectory.Op) (text string) {
	for _, s := range steps {
		for _, a := range s.Actions {
			if s.Phase == trajectory.PhaseRead && a.Outcome == trajectory.Applied && a.Op == op {
				text = a.Text
			}
		}
	}
	return text
}

// replayEntries returns the live entries that the steps' actions leave, by id.
func replayEntries(steps []trajectory.Step) (live []trajectory.Entry, _ error) {
	texts := map[int]string{}
	for i, s := range steps {
		for _, a := range s.Actions {
			switch {
			case a.Outcome != trajectory.Applied:
			case a.Op == trajectory.Create || a.Op == trajectory.Update:
				texts[a.ID] = a.Text
			case a.Op == trajectory.Delete:
				delete(texts, a.ID)
			}
		}
		if len(texts) != s.StoreSize {
			return nil, fmt.Errorf("step %d has the store size %d, but the actions leave %d entries", i, s.StoreSize, len(texts))
		}
	}
	for _, id := range slices.Sorted(maps.Keys(texts)) {
		live = append(live, trajectory.Entry{ID: id, Text: texts[id]})
	}
	return live, nil
}

// lastNote returns the note that was in force at the end, as it was written.
// Where questions are hidden while reading, what is written on one lasts only until it ends.
func lastNote(run *trace.Run, t task.Task, m trajectory.Trajectory) string {
	rules := run.Config.Env.Config
	hidden := rules.HidesQuestions(t.View())
	var note, afterReading string
	tries := 0
	for _, s := range m.Steps {
		for _, a := range s.Actions {
			if a.Outcome == trajectory.Applied && a.Op == trajectory.Scratchpad {
				note = a.Text
			}
		}
		switch {
		case s.Phase != trajectory.PhaseAnswer || !hidden:
			afterReading = note
		case tries == rules.ExtraAnswerTries || slices.ContainsFunc(s.Actions, answers):
			note, tries = afterReading, 0
		default:
			tries++
		}
	}
	return note
}

func answers(a trajectory.Action) bool {
	return a.Op == trajectory.Answer && a.Outcome == trajectory.Applied
}
