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
	g, m := item.Group, v.folder.Metadata()
	faults := []error{v.checkAmongGroups(g), checkSeeds(g), checkBudgets(g, m.Sampling.MaxTokens)}
	if item.Task.ID != "" {
		faults = append(faults, cmp.Or(checkAnswers(g, item.Task), checkEnds(g, item.Task)), checkRewards(ctx, g, item.Task, reward.Metric(m.Reward), v.folder.Scoring().At(g.Place)))
	}
	for _, err := range append(faults, checkAdvantages(g, reward.Baseline(m.Advantage))) {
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
		case s.MaxTokens > maxTokens:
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
		case s.Phase != trajectory.PhaseRead && !questions[s.QuestionID]:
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

// checkRewards can only bound a judge's reward: an exact match always counts.
func checkRewards(ctx context.Context, g trajectory.Group, t task.Task, metric reward.Metric, version int) error {
	judged := metric == reward.MetricJudge
	if judged {
		metric = reward.MetricEM
	}
	for i, member := range g.Members {
		want, err := reward.Scorer{Metric: metric, Version: version}.Score(ctx, t, member.Predictions())
		switch {
		case err != nil:
			return err
		case judged && (member.Reward < want-tolerance || member.Reward > 1):
			return fmt.Errorf("member %d: the reward is %v, but a judge's lies between its exact match, %v, and 1", i, member.Reward, want)
		case !judged && !near(member.Reward, want):
			return fmt.Errorf("member %d: the reward is %v, but %s against task %q gives %v", i, member.Reward, metric, t.ID, want)
		}
	}
	return nil
}

func checkAdvantages(g trajectory.Group, baseline reward.Baseline) error {
	want, err := reward.Advantages(rewards(g), baseline)
	if err != nil {
		return err
	}
	for i, member := range g.Members {
		// However small, an advantage that should be zero passes for a signal.
		if !near(member.Advantage, want[i]) || (want[i] == 0 && member.Advantage != 0) {
			return fmt.Errorf("member %d: the advantage is %v, but the rewards give %v (%s)", i, member.Advantage, want[i], baseline)
		}
	}
	return nil
}

func rewards(g trajectory.Group) []float64 {
	values := make([]float64, len(g.Members))
	for i, member := range g.Members {
		values[i] = member.Reward
	}
	return values
}

func near(got, want float64) bool { return math.Abs(got-want) <= tolerance*max(1, math.Abs(want)) }

// compareMetrics describes each of want's keys on which a stored line differs.
func compareMetrics(stored []byte, want runfolder.Metrics) []string {
	var got, wanted any
	text, err := json.Marshal(want)
	if err == nil {
		err = json.Unmarshal(text, &wanted)
	}
	if err == nil {
		err = json.Unmarshal(stored, &got)
	}
	if err != nil {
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
