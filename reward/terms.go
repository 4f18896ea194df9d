package reward

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// Terms has every reward term, by its name in the setting reward.terms. To add
// one, copy term_invalid_actions.go and add a line here.
var Terms = map[string]Term{
	"invalid_actions": invalidActions,
	"memory_size":     memorySize,
	"tokens":          writtenTokens,
	TermWithdrawn:     withdrawnValues,
}

// A Term is a number that is added to a trajectory's reward, times its weight.
// A charge is negative. It must depend on its argument alone and leave that
// unchanged, as `grpo verify` and `grpo score` call it again on stored trajectories.
type Term func(Finished) float64

// Finished is a trajectory that has ended and been scored.
type Finished struct {
	// Task has the gold answers and the evidence labels.
	Task  task.Task
	Steps []trajectory.Step
	// Predictions has the answers given, by question id.
	Predictions map[string]string
	// Memory is the live entries at the end, and Scratchpad the note.
	Memory     []trajectory.Entry
	Scratchpad string
	// AfterReading is the note and the query as the reading left them.
	AfterReading []string
	// Score is the built-in reward.
	Score    float64
	Settings Settings
}

// AddTerms sets the reward of a graded trajectory: its score, or else the sum of
// its [trajectory.Details.Function], plus the weighted terms. It records every
// named part in the details.
func (s Settings) AddTerms(t task.Task, m *trajectory.Trajectory) error {
	weights, err := s.Terms.byName()
	if err != nil {
		return fmt.Errorf("reward.terms is %q; it must be %w", s.Terms, err)
	}
	d := m.Details
	switch {
	case d == nil && len(weights) == 0:
		return nil
	case d == nil:
		return errNoDetails
	}
	if err := s.CheckFunction(d.Function); err != nil {
		return fmt.Errorf("on task %s, the reward function returned %w", t.ID, err)
	}
	finished := Finished{
		Task: t, Steps: m.Steps, Predictions: m.Predictions(), Score: d.Score, Settings: s,
		Memory: d.Memory, Scratchpad: d.Scratchpad, AfterReading: d.AfterReading,
	}
	m.Reward, d.Terms = d.Score, nil
	if d.Function != nil {
		m.Reward = total(d.Function)
	}
	if len(weights)+len(d.Function) > 0 {
		d.Terms = map[string]float64{}
		maps.Copy(d.Terms, d.Function)
	}
	for _, name := range slices.Sorted(maps.Keys(weights)) {
		value := weights[name] * Terms[name](finished)
		if !trainable(value) {
			return fmt.Errorf("the reward term %s gave %v on task %s, which cannot be trained on", name, value, t.ID)
		}
		d.Terms[name] += value // which turns -0 into 0
		m.Reward += value
	}
	return nil
}

// Weights switches terms on, as in "invalid_actions=0.01,other=2".
type Weights string

// Normalize returns the one spelling of the weights that is stored: in order
// of name, and without those of 0. Its error says what they should have been.
func (Weights) Normalize(text string) (string, error) {
	weights, err := Weights(text).byName()
	var items []string
	for _, name := range slices.Sorted(maps.Keys(weights)) {
		items = append(items, fmt.Sprintf("%s=%v", name, weights[name]))
	}
	return strings.Join(items, ","), err
}

// Has reports whether a term is switched on.
func (w Weights) Has(name string) bool {
	weights, _ := w.byName() // bad weights switch none on
	return weights[name] != 0
}

func (w Weights) byName() (map[string]float64, error) {
	weights := map[string]float64{}
	if strings.TrimSpace(string(w)) == "" {
		return weights, nil
	}
	for item := range strings.SplitSeq(string(w), ",") {
		name, number, _ := strings.Cut(item, "=")
		name = strings.TrimSpace(name)
		weight, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
		_, twice := weights[name]
		if err != nil || !trainable(weight) || twice || Terms[name] == nil {
			return nil, fmt.Errorf("like invalid_actions=0.01, with commas between terms and each named once; the terms are %s",
				strings.Join(slices.Sorted(maps.Keys(Terms)), ", "))
		}
		weights[name] = weight
	}
	maps.DeleteFunc(weights, func(_ string, weight float64) bool { return weight == 0 })
	return weights, nil
}

// trainable is false for NaN too.
func trainable(x float64) bool { return math.Abs(x) <= maxReward }
