package eval

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/memroll/memroll/reward"
)

// Text writes the mean ± the standard deviation, times scale with that many decimals.
func (s *Spread) Text(decimals int, scale float64) string {
	switch {
	case s == nil:
		return none
	case s.SD == nil:
		return within(&s.Mean, nil, decimals, scale)
	}
	return fmt.Sprintf("%.*f ± %.*f", decimals, s.Mean*scale, decimals, *s.SD*scale)
}

// Each lists the seeds' values, as [Spread.Text] writes them.
func (s *Spread) Each(decimals int, scale float64) string {
	if s == nil {
		return none
	}
	return strings.Join(mapped(s.Values, func(v *float64) string { return within(v, nil, decimals, scale) }), ", ")
}

// Counted says how many of so many seeds have the figure.
func (s *Spread) Counted(all int) string {
	n := 0
	if s != nil {
		n = s.N
	}
	if n == all {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%d of %d", n, all)
}

func (c *Scores) spreadBy(m reward.Metric) *Spread {
	switch m {
	case reward.MetricEM:
		return c.EMSeeds
	case reward.MetricF1:
		return c.F1Seeds
	case byReward:
		return c.Headline.Seeds
	}
	return c.AccuracySeeds
}

func (s Summary) seedsTable() Table {
	if s.Seeds == 0 {
		return Table{}
	}
	_, metrics := s.metrics()
	what, each, decimals, scale := "Scores in %", "headline by seed", 1, 100.0
	if s.ByReward() {
		metrics = []reward.Metric{byReward}
		what, each, decimals, scale = "Reward of an episode", "by seed", 3, 1
	}
	title := fmt.Sprintf("%s: mean ± standard deviation over seeds, which change %s", what, s.Methods["seeds"])
	header := slices.Concat([]string{"n"}, mapped(metrics, MetricName), []string{"seeds", each})
	return s.byLine(title, header, func(l line) [][]string {
		spreads := mapped(metrics, func(m reward.Metric) string { return l.spreadBy(m).Text(decimals, scale) })
		seeds := strings.Join(mapped(l.system.Seeds, func(seed Seed) string { return fmt.Sprint(seed.Seed) }), ", ")
		return [][]string{slices.Concat([]string{l.Headline.Seeds.Counted(s.Seeds)}, spreads, []string{seeds, l.Headline.Seeds.Each(decimals, scale)})}
	})
}

// ifRuns returns the words that a title needs only if the seeds are training runs.
func (s Summary) ifRuns(words string) string {
	if !s.SeedsAreRuns() {
		return ""
	}
	return words
}

func (s Summary) seedNotes() (notes []string) {
	var greedy, same []string
	for _, name := range s.Order {
		r := s.Systems[name]
		for _, seed := range r.Seeds {
			switch {
			case seed.Scored == 0:
				notes = append(notes, fmt.Sprintf("%s: seed %d scored nothing, so it is in no mean, spread or comparison.", name, seed.Seed))
			case seed.Failed > 0:
				notes = append(notes, fmt.Sprintf("%s: answers that failed under seed %d, and are left out under every seed: %d.", name, seed.Seed, seed.Failed))
			}
		}
		if r.Greedy {
			greedy = append(greedy, name)
		} else if r.SameAnswers {
			same = append(same, name)
		}
	}
	if greedy != nil {
		notes = append(notes, strings.Join(greedy, ", ")+": "+greedyNote+".")
	}
	if same != nil {
		notes = append(notes, strings.Join(same, ", ")+": every seed gave the same answers, so the seeds changed nothing.")
	}
	return notes
}

// seedColumns end the lines of summary.csv if there are several seeds.
var seedColumns = strings.Fields("seeds headline_seed_sd accuracy_seed_sd em_seed_sd f1_seed_sd headline_net_seed_sd")

func (c *Scores) spreads() []*Spread {
	return []*Spread{c.Headline.Seeds, c.AccuracySeeds, c.EMSeeds, c.F1Seeds, c.Headline.NetSeeds}
}

func (c *Scores) seedCells() []string {
	n := 0
	if c.Headline.Seeds != nil {
		n = c.Headline.Seeds.N
	}
	return append([]string{strconv.Itoa(n)}, mapped(c.spreads(), func(s *Spread) string {
		if s == nil {
			return ""
		}
		return number(s.SD)
	})...)
}

// seedsCSV has a line for each row, dataset and seed.
func (s Summary) seedsCSV() [][]string {
	lines := [][]string{strings.Fields("system dataset seed checkpoint headline_metric headline accuracy em f1 headline_net")}
	forgetting := s.measuresForgetting()
	if forgetting {
		lines[0] = append(lines[0], rateNames...)
	}
	for _, l := range s.lines() {
		spreads := l.spreads()
		if forgetting {
			spreads = append(spreads, mapped(l.Forgetting.rates(), func(r Rate) *Spread { return r.Seeds })...)
		}
		for i, seed := range l.system.Seeds {
			names := []string{text(l.name), text(l.dataset), fmt.Sprint(seed.Seed), text(seed.Checkpoint), string(l.Headline.Metric)}
			lines = append(lines, append(names, mapped(spreads, func(s *Spread) string {
				if s == nil {
					return ""
				}
				return number(s.Values[i])
			})...))
		}
	}
	return lines
}
