package rollout

import (
	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// assemble turns a group's scored attempts into its record. The result does
// not depend on the order in which they finished.
func (e *Engine) assemble(job Job, attempts []attempt) (trajectory.Group, error) {
	g := trajectory.Group{ID: job.groupID(), TaskID: job.Task.ID, Place: job.Place}
	for _, a := range attempts {
		for j, o := range a.prompts {
			a.Steps[j].PromptIDs = o.AppendIDs(nil)
		}
		g.Members = append(g.Members, a.Trajectory)
	}
	markPrefixes(g)
	if job.Task.Env != task.Documents {
		splitPrefix(g)
	}
	// Terms come only now, so that they see the steps just as those are stored.
	return g, e.o.Reward.Finish(job.Task, g)
}

// markPrefixes gives one prefix id to the steps on each chunk or question, and
// measures on their ids how much of a prompt they really share. A prompt's
// last token is never counted in: its logits belong to the completion.
func markPrefixes(g trajectory.Group) {
	type position struct {
		chunk    int
		question string
	}
	ids := map[position]int{}
	var shared [][]int32 // by prefix id
	for _, m := range g.Members {
		for i := range m.Steps {
			s := &m.Steps[i]
			most := s.PromptIDs[:len(s.PromptIDs)-1]
			id, seen := ids[position{s.Chunk, s.QuestionID}]
			if !seen {
				id = len(shared)
				ids[position{s.Chunk, s.QuestionID}], shared = id, append(shared, most)
			}
			s.PrefixID, shared[id] = id, commonStart(shared[id], most)
		}
	}
	for _, m := range g.Members {
		for i := range m.Steps {
			m.Steps[i].SharedPrefixLen = len(shared[m.Steps[i].PrefixID])
		}
	}
}

// splitPrefix is for a task without chunks, whose steps all have one prefix: the
// instructions and any question. Steps that go on alike, as those on one page
// do, get a longer prefix of their own where that leaves fewer tokens to compute.
func splitPrefix(g trajectory.Group) {
	// The start of a result tells it from others; what is shared is then measured.
	type start [96]int32
	var order []start
	alike := map[start][]*trajectory.Step{}
	for _, m := range g.Members {
		for i := range m.Steps {
			s := &m.Steps[i]
			if own := s.PromptIDs[s.SharedPrefixLen:]; len(own) > len(start{}) {
				key := start(own)
				alike[key] = append(alike[key], s)
				if len(alike[key]) == 2 {
					order = append(order, key)
				}
			}
		}
	}
	id := 0
	for _, key := range order {
		steps := alike[key]
		shared, before := steps[0].PromptIDs, steps[0].SharedPrefixLen
		for _, s := range steps {
			shared = commonStart(shared, s.PromptIDs[:len(s.PromptIDs)-1])
		}
		// The new prefix computes the old one once more.
		if (len(steps)-1)*(len(shared)-before) > before {
			id++
			for _, s := range steps {
				s.PrefixID, s.SharedPrefixLen = id, len(shared)
			}
		}
	}
}

func commonStart(a, b []int32) []int32 {
	a = a[:min(len(a), len(b))]
	// Arrays are compared many ids at a time, which is over 3 times as fast on 4,600 ids.
	const block = 64
	i := 0
	for i+block <= len(a) && *(*[block]int32)(a[i:]) == *(*[block]int32)(b[i:]) {
		i += block
	}
	for i < len(a) && a[i] == b[i] {
		i++
	}
	return a[:i]
}

// Record returns a step of t as it is stored, less the ids and what only the server knows.
func (s Step) Record(t task.Task) trajectory.Step {
	r := trajectory.Step{
		Phase: s.Phase, Retrieved: s.Retrieved, MaxTokens: s.MaxTokens, Completion: s.Completion,
		Actions: s.Actions, StoreSize: s.StoreSize, Prediction: s.Answer, Reward: s.Reward,
	}
	switch s.Phase {
	case trajectory.PhaseRead:
		r.Chunk = s.Index
	case trajectory.PhaseAnswer, trajectory.PhaseAct:
		r.QuestionID = t.Questions[s.Index].ID
	case trajectory.PhasePlay:
		r.Observation = s.State.Found
	}
	return r
}

// Details returns what reward terms and credit need of an episode of t that has ended.
func Details(t *env.Task, ep *env.Episode) *trajectory.Details {
	d := &trajectory.Details{Scratchpad: ep.State().Scratchpad, AfterReading: ep.AfterReading(), Chunks: t.Coverage()}
	for _, e := range ep.History() {
		if last := e.Versions[len(e.Versions)-1]; !last.Deleted {
			d.Memory = append(d.Memory, trajectory.Entry{ID: e.ID, Text: last.Text})
		}
	}
	return d
}
