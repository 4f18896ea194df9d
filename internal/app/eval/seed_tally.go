package eval

import (
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/memroll/memroll/internal/app/eval/stats"
)

// Seed is what one of a row's seeds had of its own.
type Seed struct {
	Seed       int64  `json:"seed"`
	Checkpoint string `json:"checkpoint,omitempty"`
	Answers    string `json:"answers"`
	Memories   string `json:"memories,omitempty"`
	Scored     int    `json:"scored"`
	Failed     int    `json:"failed"`
}

// Spread is how a figure varies over a row's seeds.
type Spread struct {
	// N seeds have the figure. SD is their sample standard deviation, and null for one.
	N    int      `json:"n"`
	Mean float64  `json:"mean"`
	SD   *float64 `json:"sd"`
	// Values are in the order of the row's seeds, and null for one that scored nothing.
	Values []*float64 `json:"values"`
}

// NewSpread returns nil if no seed has a value.
func NewSpread(values []*float64) *Spread {
	s := &Spread{Values: values}
	known := s.Known()
	if len(known) == 0 {
		return nil
	}
	mean, deviation := stats.Spread(known)
	s.N, s.Mean = len(known), mean
	if s.N > 1 {
		s.SD = &deviation
	}
	return s
}

// Known returns the values that are not null.
func (s *Spread) Known() []float64 { return lo.FromSlicePtr(lo.Compact(s.Values)) }

// shared returns the outcomes that have the figure under every seed, so that a
// failure cannot pass for spread. A seed that never has the figure has no say.
func (t tally) shared(all []*outcome, of figure) []*outcome {
	all = of.having(all)
	if len(t.row.seeds) == 1 {
		return all
	}
	type answer struct {
		at     position
		repeat int
	}
	seeds := len(lo.UniqBy(all, func(o *outcome) int { return o.seed }))
	counts := lo.CountValuesBy(all, func(o *outcome) answer { return answer{o.at, o.Repeat} })
	return slices.DeleteFunc(all, func(o *outcome) bool { return counts[answer{o.at, o.Repeat}] < seeds })
}

// spread is nil for a row with one seed.
func (t tally) spread(all []*outcome, of figure) *Spread {
	if len(t.row.seeds) == 1 {
		return nil
	}
	all = t.shared(all, of)
	bySeed := lo.GroupBy(all, func(o *outcome) int { return o.seed })
	s := NewSpread(lo.Times(len(t.row.seeds), func(seed int) *float64 { return mean(bySeed[seed], of) }))
	if s != nil {
		s.Mean = *mean(all, of) // the same number, but it rounds as in the other tables
	}
	return s
}

// pooled returns the attempts at each task of a set, one seed's repeats after another's.
func (r *row) pooled(set int) [][]attempt {
	return lo.Times(len(r.attempts[set]), func(task int) []attempt {
		return lo.FlatMap(r.seeds, func(seed *row, _ int) []attempt { return seed.attempts[set][task] })
	})
}

func (r *row) outcomes() (all []*outcome) {
	for _, a := range slices.Concat(slices.Concat(r.attempts...)...) {
		for i := range a.outcomes {
			all = append(all, &a.outcomes[i])
		}
	}
	return all
}

// describeSeeds adds what only a row with several seeds has.
func (e *evaluation) describeSeeds(s *System, r *row) {
	if len(r.seeds) == 1 {
		return
	}
	s.Greedy, s.SameAnswers, s.NoSignal = e.greedySeeds(r.Row), true, ""
	first := r.outcomes()
	var noSignal []string
	for _, seed := range r.seeds {
		own := Seed{Seed: seed.OwnSeed(), Answers: seed.file, Memories: seed.memories}
		if seed.Checkpoint != nil {
			own.Checkpoint = seed.Checkpoint.Label
		}
		for i, o := range seed.outcomes() {
			own.Failed += oneIf(o.Error != "")
			own.Scored += oneIf(o.Error == "")
			same := o.Prediction == first[i].Prediction && o.Error == first[i].Error && lo.FromPtr(o.Reward) == lo.FromPtr(first[i].Reward)
			s.SameAnswers = s.SameAnswers && same
		}
		if seed.NoSignal != "" {
			noSignal = append(noSignal, fmt.Sprintf("under seed %d, %s", own.Seed, seed.NoSignal))
		}
		s.Seeds = append(s.Seeds, own)
	}
	s.NoSignal = strings.Join(noSignal, "; ")
}
