package reward

import (
	"slices"

	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// question mixes a trajectory's advantage with its advantage on the questions
// that a step bears on: the one that it is asked, or those whose evidence it reads.
// A step that no question can be tied to keeps its trajectory's advantage.
func question(g Scored) [][]float64 {
	onQuestion, err := questionAdvantages(g)
	if err != nil {
		return nil // the caller reports that no member got any
	}
	labelled := slices.ContainsFunc(g.Task.Questions, func(q task.Question) bool { return len(q.Evidence) > 0 })
	supported := supportedQuestions(g)
	share := g.Settings.OutcomeShare

	values := outcome(g)
	for i, member := range g.Members {
		for j, step := range member.Steps {
			var questions []string
			switch {
			case step.QuestionID != "":
				questions = []string{step.QuestionID}
			case step.Phase == trajectory.PhaseRead && labelled:
				questions = supported[step.Chunk]
			default:
				continue
			}
			routed := 0.0
			for _, id := range questions {
				routed += onQuestion[i][id] / float64(len(questions))
			}
			values[i][j] = share*member.Advantage + (1-share)*routed
		}
	}
	return values
}

// questionAdvantages returns each member's score on each question, by its id,
// minus the group's mean there. The rewards' baseline has no say in it.
func questionAdvantages(g Scored) ([]map[string]float64, error) {
	byMember := make([]map[string]float64, len(g.Members))
	for i := range byMember {
		byMember[i] = map[string]float64{}
	}
	scores := make([]float64, len(g.Members))
	for _, q := range g.Task.Questions {
		for i, member := range g.Members {
			scores[i] = member.Details.Scores[q.ID]
		}
		advantages, err := Advantages(scores, BaselineMean)
		if err != nil {
			return nil, err
		}
		for i, a := range advantages {
			byMember[i][q.ID] = a
		}
	}
	return byMember, nil
}

// supportedQuestions returns, for each chunk, the ids of the questions of whose evidence it shows any part.
func supportedQuestions(g Scored) [][]string {
	byDocument := map[string][]string{}
	for _, q := range g.Task.Questions {
		for _, document := range q.Evidence {
			byDocument[document] = append(byDocument[document], q.ID)
		}
	}
	byChunk := make([][]string, len(g.Members[0].Details.Chunks))
	for chunk := range byChunk {
		var ids []string
		for _, document := range g.Shown(trajectory.Step{Phase: trajectory.PhaseRead, Chunk: chunk}) {
			ids = append(ids, byDocument[document]...)
		}
		slices.Sort(ids)
		byChunk[chunk] = slices.Compact(ids)
	}
	return byChunk
}
