package audit

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// checkGroup reports the first fault of each kind. Reading the group has
// already checked its row order, lengths, logprobs and shared prefixes.
func (v *verifier) checkGroup(ctx context.Context, item runfolder.Item) {
	g, t := item.Group, item.Task
	faults := []error{v.checkAmongGroups(g), checkSeeds(g), checkBudgets(g, v.folder.Metadata().Sampling.MaxTokens)}
	if t.ID != "" {
		faults = append(faults, cmp.Or(checkAnswers(g, t), checkEnds(g, t)), v.checkRewards(ctx, g, t))
	}
	if t.ID != "" || !v.reward.NeedDetails() {
		faults = append(faults, v.checkAdvantages(g, t))
	}
	for _, err := range faults {
		if err != nil {
			v.problem("%s: group %q: %v", item.Source, g.ID, err)
		}
	}
}

func (v *verifier) checkAmongGroups(g trajectory.Group) error {
	if v.groupSize == 0 {
		v.groupSize = len(g.Members)
	}
	seed := g.Members[0].Steps[0].Seed
	twin, repeated := v.firstSeeds[seed], v.groupIDs[g.ID]
	v.firstSeeds[seed], v.groupIDs[g.ID] = g.ID, true
	switch {
	case repeated:
		return errors.New("an earlier group has the same id")
	case twin != "":
		return fmt.Errorf("it starts with the same seed as group %q", twin)
	case len(g.Members) != v.groupSize:
		return fmt.Errorf("it has %d members, and the first group has %d", len(g.Members), v.groupSize)
	}
	return nil
}

// eachStep returns check's first error, with the step's position.
func eachStep(g trajectory.Group, check func(member, step int, s *trajectory.Step) error) error {
	for i, member := range g.Members {
		for j := range member.Steps {
			if err := check(i, j, &member.Steps[j]); err != nil {
				return fmt.Errorf("member %d, step %d: %w", i, j, err)
			}
		}
	}
	return nil
}

func checkSeeds(g trajectory.Group) error {
	users := map[int64][2]int{}
	return eachStep(g, func(member, step int, s *trajectory.Step) error {
		if first, taken := users[s.Seed]; taken {
			return fmt.Errorf("seed %d is also that of member %d, step %d", s.Seed, first[0], first[1])
		}
		users[s.Seed] = [2]int{member, step}
		return nil
	})
}

func checkBudgets(g trajectory.Group, maxTokens int) error {
	return eachStep(g, func(_, _ int, s *trajectory.Step) error {
		switch {
		case s.MaxTokens > maxTokens && !s.ByAnswerer:
			return fmt.Errorf("its budget of %d tokens is above the run's %d", s.MaxTokens, maxTokens)
		case len(s.CompletionIDs) > s.MaxTokens:
			return fmt.Errorf("it has %d completion ids for a budget of %d", len(s.CompletionIDs), s.MaxTokens)
		case s.FinishReason != trajectory.FinishStop && s.FinishReason != trajectory.FinishLength:
			return fmt.Errorf("its finish reason is %q, not stop or length", s.FinishReason)
		}
		return nil
	})
}

func checkAnswers(g trajectory.Group, t task.Task) error {
	questions := map[string]bool{}
	for _, q := range t.Questions {
		questions[q.ID] = true
	}
	answered := map[string]bool{}
	return eachStep(g, func(_, step int, s *trajectory.Step) error {
		if step == 0 {
			clear(answered)
		}
		switch {
		case !slices.Contains(env.TraitsOf(t.Env).Phases, s.Phase):
			return fmt.Errorf("task %q has no phase %q", t.ID, s.Phase)
		case s.Prediction != "" && s.Phase == trajectory.PhaseRead:
			return errors.New("it answers in the read phase")
		case !questions[s.QuestionID] && (s.Phase == trajectory.PhaseAnswer || s.Phase == trajectory.PhaseAct):
			return fmt.Errorf("task %q has no question %q", t.ID, s.QuestionID)
		case s.Prediction != "" && answered[s.QuestionID]:
			return fmt.Errorf("it answers question %q a second time", s.QuestionID)
		case s.Prediction != "":
			answered[s.QuestionID] = true
		}
		return nil
	})
}

// checkEnds finds a member whose questions scored 0 through no fault of its own.
func checkEnds(g trajectory.Group, t task.Task) error {
	for i, member := range g.Members {
		last := member.Steps[len(member.Steps)-1]
		if len(t.Questions) > 0 && last.QuestionID != t.Questions[len(t.Questions)-1].ID && !member.Overflowed {
			return fmt.Errorf("member %d: it ends before the last question, and its memory did not overflow", i)
		}
	}
	return nil
}

func (v *verifier) checkRewards(ctx context.Context, g trajectory.Group, t task.Task) error {
	for i, m := range g.Members {
		if err := cmp.Or(v.checkScore(ctx, m, t, g.Place), checkMemory(m), v.checkTerms(m, t)); err != nil {
			return fmt.Errorf("member %d: %w", i, err)
		}
	}
	return nil
}

// checkScore can only bound a judge's score: an exact match always counts.
func (v *verifier) checkScore(ctx context.Context, m trajectory.Trajectory, t task.Task, place int) error {
	if !task.BuiltIn(t.Env) && m.Details == nil {
		v.noStepRewards = true
		return nil
	}
	scorer := reward.Scorer{Metric: v.reward.Metric, Version: v.folder.Scoring().At(place)}
	judged := scorer.Metric == reward.MetricJudge && task.BuiltIn(t.Env)
	if judged {
		scorer.Metric = reward.MetricEM
	}
	want := trajectory.Trajectory{Steps: m.Steps, Details: &trajectory.Details{}}
	if err := scorer.Grade(ctx, t, &want); err != nil {
		return err
	}
	check := func(what string, got, want float64) error {
		switch {
		case !task.BuiltIn(t.Env) && !near(got, want):
			return fmt.Errorf("the %s is %v, but its steps' rewards add up to %v", what, got, want)
		case judged && (got < want-tolerance || got > 1):
			return fmt.Errorf("the %s is %v, but a judge's lies between its exact match, %v, and 1", what, got, want)
		case !judged && !near(got, want):
			return fmt.Errorf("the %s is %v, but %s against task %q gives %v", what, got, scorer.Metric, t.ID, want)
		}
		return nil
	}
	if m.Details == nil {
		return check("reward", m.Reward, want.Reward)
	}
	err := check("score", m.Details.Score, want.Reward)
	if judged && m.Details.Scores == nil { // `grpo score` kept a score whose verdicts were not stored
		return err
	}
	for _, q := range t.Questions {
		err = cmp.Or(err, check("score on question "+q.ID, m.Details.Scores[q.ID], want.Details.Scores[q.ID]))
	}
	return err
}

func checkMemory(m trajectory.Trajectory) error {
	if m.Details == nil {
		return nil
	}
	want, err := replayEntries(m.Steps)
	if err == nil && !slices.Equal(m.Details.Memory, want) {
		return errors.New("its stored memory is not what its actions leave")
	}
	return err
}

// checkTerms takes a function's results as they are stored, and computes all that follows from them.
func (v *verifier) checkTerms(m trajectory.Trajectory, t task.Task) error {
	if m.Details == nil {
		return nil
	}
	switch has, due := m.Details.Function != nil, v.folder.Metadata().Function != ""; {
	case has && !due:
		return errors.New("it has a function's results, and the run has no function")
	case due && !has:
		return errors.New("it lacks the results of the run's function")
	}
	want := m
	want.Reward, want.Details = m.Details.Score, new(*m.Details)
	if err := v.reward.AddTerms(t, &want); err != nil {
		return err
	}
	if !near(m.Reward, want.Reward) || !maps.EqualFunc(m.Details.Terms, want.Details.Terms, near) {
		return fmt.Errorf("the reward is %v with the terms %v, but its score and steps give %v with %v", m.Reward, m.Details.Terms, want.Reward, want.Details.Terms)
	}
	return nil
}

func (v *verifier) checkAdvantages(g trajectory.Group, t task.Task) error {
	want := trajectory.Group{Members: slices.Clone(g.Members)}
	if err := v.reward.SetAdvantages(t, want); err != nil {
		return err
	}
	// However small, an advantage that should be zero passes for a signal.
	differ := func(got, want float64) bool { return !near(got, want) || want == 0 && got != 0 }
	for i, m := range g.Members {
		if wanted := want.Members[i].Advantage; differ(m.Advantage, wanted) {
			return fmt.Errorf("member %d: the advantage is %v, but the rewards give %v (%s)", i, m.Advantage, wanted, v.reward.Advantage)
		}
	}
	return eachStep(g, func(member, step int, _ *trajectory.Step) error {
		got, wanted := g.Members[member].StepAdvantage(step), want.Members[member].StepAdvantage(step)
		if differ(got, wanted) {
			return fmt.Errorf("the advantage is %v, but the credit %s gives %v", got, v.reward.Credit, wanted)
		}
		return nil
	})
}

func near(got, want float64) bool { return math.Abs(got-want) <= tolerance*max(1, math.Abs(want)) }

// compareMetrics describes each of want's keys on which a stored line differs.
func compareMetrics(stored []byte, want runfolder.Metrics) []string {
	var got, wanted any
	text, err := json.Marshal(want)
	if err := cmp.Or(err, json.Unmarshal(text, &wanted), json.Unmarshal(stored, &got)); err != nil {
		return []string{err.Error()}
	}
	return compareJSON("", got, wanted)
}

func compareJSON(path string, got, want any) (unlike []string) {
	switch want := want.(type) {
	case map[string]any:
		object, _ := got.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(want)) {
			unlike = append(unlike, compareJSON(path+"."+key, object[key], want[key])...)
		}
	case float64:
		if x, ok := got.(float64); !ok {
			return []string{path[1:] + " is missing"}
		} else if !near(x, want) {
			return []string{fmt.Sprintf("%s is %.12g, not %.12g", path[1:], x, want)}
		}
	}
	return unlike
}
