package runfolder

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/platform/jsonl"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// Metrics describes a batch, or several. docs/reference/run-folder.md explains each key.
type Metrics struct {
	Format int `json:"format"`
	// Batch is the batch's number; in a total, that of the last.
	Batch int `json:"batch"`
	// Stage is that of the batch, from 1, in a run with a curriculum. A total has none.
	Stage        int `json:"stage,omitempty"`
	Groups       int `json:"groups"`
	Trajectories int `json:"trajectories"`
	Steps        int `json:"steps"`

	Reward         float64 `json:"reward"`
	RewardStd      float64 `json:"reward_std"`
	NoSignalGroups int     `json:"no_signal_groups"`
	NoSignalShare  float64 `json:"no_signal_share"`
	// Score is the mean built-in reward. It is nil unless terms or a function made Reward another.
	Score *float64 `json:"score,omitempty"`
	// Terms has the mean of each named part of the reward, which is 0 where a trajectory lacks it.
	Terms map[string]float64 `json:"terms,omitempty"`

	Ops map[trajectory.Op]OpMetrics `json:"ops"`
	// StoreSize is the mean number of entries at the end of a trajectory.
	StoreSize    float64 `json:"store_size"`
	MaxStoreSize int     `json:"max_store_size"`

	PromptTokens       int64 `json:"prompt_tokens"`
	CompletionTokens   int64 `json:"completion_tokens"`
	SharedPrefixTokens int64 `json:"shared_prefix_tokens"`
	// DistinctPromptTokens counts each shared prefix once for its group.
	DistinctPromptTokens int64 `json:"distinct_prompt_tokens"`

	CutCompletions        int `json:"cut_completions"`
	ClampedSteps          int `json:"clamped_steps"`
	Questions             int `json:"questions"`
	Unanswered            int `json:"unanswered"`
	DuplicateTrajectories int `json:"duplicate_trajectories"`
	// Overflowed counts the trajectories that their own memory ended.
	Overflowed int `json:"overflowed,omitempty"`

	MinPolicyVersion int64 `json:"min_policy_version"`
	MaxPolicyVersion int64 `json:"max_policy_version"`
	FirstPlace       int   `json:"first_place"`
	LastPlace        int   `json:"last_place"`
	SetAsideFailed   int   `json:"set_aside_failed"`
	SetAsideNoSignal int   `json:"set_aside_no_signal"`
}

// OpMetrics counts the actions of one operation, applied or not.
type OpMetrics struct {
	Count    int                        `json:"count"`
	PerStep  float64                    `json:"per_step"`
	Outcomes map[trajectory.Outcome]int `json:"outcomes"`
}

func newMetrics() Metrics {
	m := Metrics{Format: format, Ops: map[trajectory.Op]OpMetrics{}}
	m.list(trajectory.Ops())
	return m
}

// list gives operations every outcome, so that all lines of a run have the same keys.
func (m *Metrics) list(ops []trajectory.Op) {
	for _, op := range ops {
		for _, outcome := range trajectory.Outcomes() {
			m.count(op, outcome, 0)
		}
	}
}

func (m *Metrics) count(op trajectory.Op, outcome trajectory.Outcome, n int) {
	o := m.Ops[op]
	if o.Outcomes == nil {
		o.Outcomes = map[trajectory.Outcome]int{}
	}
	o.Count += n
	o.Outcomes[outcome] += n
	m.Ops[op] = o
}

// Measure returns the metrics of one group. maxTokens is the run's budget for
// a completion.
func Measure(g trajectory.Group, t task.Task, maxTokens int) Metrics {
	m := newMetrics()
	m.Groups, m.Trajectories, m.FirstPlace, m.LastPlace = 1, len(g.Members), g.Place, g.Place
	m.Reward = g.MeanReward()
	m.list(env.TraitsOf(t.Env).Moves)
	if !g.HasSignal() {
		m.NoSignalGroups = 1
	}
	prefixes := map[int]int{}
	squares, scores, entries := 0.0, 0.0, 0
	for i, member := range g.Members {
		squares += (member.Reward - m.Reward) * (member.Reward - m.Reward)
		for j := range member.Steps {
			s := &member.Steps[j]
			m.measureStep(s)
			if !s.ByAnswerer {
				m.measurePolicy(s, maxTokens)
				prefixes[s.PrefixID] = max(prefixes[s.PrefixID], s.SharedPrefixLen)
			}
			if j == len(member.Steps)-1 {
				entries += s.StoreSize
			}
		}
		scores += member.Score()
		if member.Details != nil {
			m.addTerms(member.Details.Terms, 1/float64(len(g.Members)))
		}
		if member.Overflowed {
			m.Overflowed++
		}
		given := member.Predictions()
		for _, q := range t.Questions {
			m.Questions++
			if given[q.ID] == "" {
				m.Unanswered++
			}
		}
		if slices.ContainsFunc(g.Members[:i], func(earlier trajectory.Trajectory) bool { return sameCompletions(earlier, member) }) {
			m.DuplicateTrajectories++
		}
	}
	if slices.ContainsFunc(g.Members, trajectory.Trajectory.Shaped) {
		m.Score = new(ratio(scores, m.Trajectories))
	}
	m.DistinctPromptTokens = m.PromptTokens - m.SharedPrefixTokens
	for _, n := range prefixes {
		m.DistinctPromptTokens += int64(n)
	}
	m.RewardStd = math.Sqrt(ratio(squares, m.Trajectories))
	m.StoreSize = ratio(float64(entries), m.Trajectories)
	m.deriveRates()
	return m
}

func (m *Metrics) addTerms(terms map[string]float64, weight float64) {
	for name, value := range terms {
		if m.Terms == nil {
			m.Terms = map[string]float64{}
		}
		m.Terms[name] += weight * value
	}
}

func (m *Metrics) measureStep(s *trajectory.Step) {
	if m.Steps == 0 {
		m.MinPolicyVersion = s.PolicyVersion
	}
	m.Steps++
	m.MinPolicyVersion = min(m.MinPolicyVersion, s.PolicyVersion)
	m.MaxPolicyVersion = max(m.MaxPolicyVersion, s.PolicyVersion)
	m.MaxStoreSize = max(m.MaxStoreSize, s.StoreSize)
	if s.FinishReason == trajectory.FinishLength {
		m.CutCompletions++
	}
}

// measurePolicy is for the steps that the policy wrote.
func (m *Metrics) measurePolicy(s *trajectory.Step, maxTokens int) {
	m.PromptTokens += int64(len(s.PromptIDs))
	m.CompletionTokens += int64(len(s.CompletionIDs))
	m.SharedPrefixTokens += int64(s.SharedPrefixLen)
	if s.MaxTokens < maxTokens {
		m.ClampedSteps++
	}
	for _, a := range s.Actions {
		m.count(a.Op, a.Outcome, 1)
	}
}

func sameCompletions(a, b trajectory.Trajectory) bool {
	return slices.EqualFunc(a.Steps, b.Steps, func(x, y trajectory.Step) bool {
		return slices.Equal(x.CompletionIDs, y.CompletionIDs) && (len(x.CompletionIDs) > 0 || x.Completion == y.Completion)
	})
}

// Merge adds later groups to m, which may be the zero value. Each group weighs
// the same in the means.
func (m *Metrics) Merge(later Metrics) {
	if m.Ops == nil {
		*m = newMetrics()
	}
	if later.Groups == 0 {
		return
	}
	if m.Groups == 0 {
		m.FirstPlace, m.MinPolicyVersion = later.FirstPlace, later.MinPolicyVersion
	}
	a, b := float64(m.Groups), float64(later.Groups)
	mean := func(x, y float64) float64 { return (a*x + b*y) / (a + b) }
	gap := (m.Reward - later.Reward) / (a + b)
	m.RewardStd = math.Sqrt(mean(m.RewardStd*m.RewardStd, later.RewardStd*later.RewardStd) + a*b*gap*gap)
	if m.Score != nil || later.Score != nil {
		m.Score = new(mean(*cmp.Or(m.Score, &m.Reward), *cmp.Or(later.Score, &later.Reward)))
	}
	m.Reward = mean(m.Reward, later.Reward)
	m.StoreSize = mean(m.StoreSize, later.StoreSize)
	earlier := m.Terms
	m.Terms = nil
	m.addTerms(earlier, a/(a+b))
	m.addTerms(later.Terms, b/(a+b))

	m.Batch = max(m.Batch, later.Batch)
	m.LastPlace = later.LastPlace
	m.MaxStoreSize = max(m.MaxStoreSize, later.MaxStoreSize)
	m.MinPolicyVersion = min(m.MinPolicyVersion, later.MinPolicyVersion)
	m.MaxPolicyVersion = max(m.MaxPolicyVersion, later.MaxPolicyVersion)
	m.Groups += later.Groups
	m.Trajectories += later.Trajectories
	m.Steps += later.Steps
	m.NoSignalGroups += later.NoSignalGroups
	m.PromptTokens += later.PromptTokens
	m.CompletionTokens += later.CompletionTokens
	m.SharedPrefixTokens += later.SharedPrefixTokens
	m.DistinctPromptTokens += later.DistinctPromptTokens
	m.CutCompletions += later.CutCompletions
	m.ClampedSteps += later.ClampedSteps
	m.Questions += later.Questions
	m.Unanswered += later.Unanswered
	m.DuplicateTrajectories += later.DuplicateTrajectories
	m.Overflowed += later.Overflowed
	m.SetAsideFailed += later.SetAsideFailed
	m.SetAsideNoSignal += later.SetAsideNoSignal
	for op, o := range later.Ops {
		for outcome, n := range o.Outcomes {
			m.count(op, outcome, n)
		}
	}
	m.deriveRates()
}

// CountAsides counts the places that m's batch passed over: those of kinds,
// which maps a place to its kind, from the given place up to m's last.
func (m *Metrics) CountAsides(kinds map[int]string, from int) {
	for place := from; place < m.LastPlace; place++ {
		switch kinds[place] {
		case Failed:
			m.SetAsideFailed++
		case NoSignal:
			m.SetAsideNoSignal++
		}
	}
}

// follows reports whether m has groups, and places for them all from the given one on.
func (m *Metrics) follows(place int) bool {
	return m.Groups > 0 && m.FirstPlace >= place && m.LastPlace >= m.FirstPlace+m.Groups-1
}

func (m *Metrics) deriveRates() {
	m.NoSignalShare = ratio(float64(m.NoSignalGroups), m.Groups)
	for op, o := range m.Ops {
		o.PerStep = ratio(float64(o.Count), m.Steps)
		m.Ops[op] = o
	}
}

func ratio(x float64, n int) float64 {
	if n == 0 {
		return 0
	}
	return x / float64(n)
}

// line returns m's line of metrics.jsonl, with the extra keys after its own.
func (m Metrics) line(extra map[string]any) ([]byte, error) {
	own, err := jsonl.Encode(m)
	if err != nil || len(extra) == 0 {
		return own, err
	}
	var taken map[string]json.RawMessage
	if err := json.Unmarshal(own, &taken); err != nil {
		return nil, err
	}
	values := make(map[string]any, len(extra))
	for key, v := range extra {
		if _, ok := taken[key]; ok {
			return nil, fmt.Errorf("the extra metric %q has the name of a built-in one", key)
		}
		// A rate over no time is no reason to hold back a batch.
		if x, ok := v.(float64); ok && (math.IsNaN(x) || math.IsInf(x, 0)) {
			v = nil
		}
		values[key] = v
	}
	more, err := jsonl.Encode(values)
	if err != nil {
		return nil, fmt.Errorf("the extra metrics: %w", err)
	}
	return slices.Concat(own[:len(own)-len("}\n")], []byte(","), more[1:]), nil
}
