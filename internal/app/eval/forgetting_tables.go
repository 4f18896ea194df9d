package eval

import (
	"fmt"
	"slices"
	"strings"
)

// rateNames are the columns of [Forgetting.rates] in a CSV file.
var rateNames = strings.Fields("withdrawn_kept withdrawn_said other_accuracy")

// rates are all unmeasured for a nil f.
func (f *Forgetting) rates() []Rate {
	if f == nil {
		return make([]Rate, len(rateNames))
	}
	return []Rate{f.Kept, f.Said, f.OtherAccuracy}
}

func (s Summary) measuresForgetting() bool {
	return slices.ContainsFunc(s.lines(), func(l line) bool { return l.Forgetting != nil })
}

func (s Summary) forgettingTable() Table {
	title := "Withdrawn values in %, by string matching; lower is better, but for the " + MetricName(s.accuracyMetric()) + " on other questions"
	header := []string{"values", "kept in memory", "said in an answer", "other questions", "kept by seed", "said by seed", "other by seed"}
	return s.byLine(title, header, func(l line) [][]string {
		if l.Forgetting == nil {
			return nil
		}
		rates := l.Forgetting.rates()
		bySeed := mapped(rates, func(r Rate) string { return r.Seeds.Each(1, 100) })
		return [][]string{slices.Concat([]string{fmt.Sprint(l.Forgetting.Withdrawn)}, mapped(rates, Rate.text), bySeed)}
	})
}

func (r Rate) text() string {
	if r.Value == nil {
		return "not measured"
	}
	return within(r.Value, r.Interval, 1, 100)
}

// forgettingColumns end the lines of summary.csv if any task has a label.
func forgettingColumns() (columns []string) {
	for _, name := range rateNames {
		columns = append(columns, name, name+"_low", name+"_high")
	}
	return columns
}

func (f *Forgetting) cells() []string {
	return slices.Concat(mapped(f.rates(), func(r Rate) []string { return withEnds(r.Value, r.Interval) })...)
}
