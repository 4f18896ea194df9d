package eval

import (
	"slices"

	"github.com/memroll/memroll/reward"
)

// Headline is the score that stands for some questions: the judge's if there is
// one, and otherwise their benchmark's own.
type Headline struct {
	// Metric is "em", "f1" or "judge", "reward" for an environment's own, or "mixed" over benchmarks that differ.
	Metric   reward.Metric `json:"metric"`
	Value    *float64      `json:"value"`
	Interval *Range        `json:"interval"`
	Comparison
	Versus *Comparison `json:"versus,omitempty"`
}

const mixed reward.Metric = "mixed"

// headlineMetric takes F1 for a benchmark that is judged, when there is no judge:
// its golds are phrases that a right answer seldom matches exactly.
func headlineMetric(dataset string, judged bool) reward.Metric {
	switch {
	case judged:
		return reward.MetricJudge
	case reward.OwnMetric(dataset) == reward.MetricEM:
		return reward.MetricEM
	}
	return reward.MetricF1
}

// MetricName is what tables and charts call a metric.
func MetricName(m reward.Metric) string {
	switch m {
	case reward.MetricEM:
		return "exact match"
	case reward.MetricF1:
		return "F1"
	case reward.MetricJudge:
		return "judged accuracy"
	}
	return "each benchmark's own"
}

// accuracyMetric is the metric that decides which answers are correct.
func (s Summary) accuracyMetric() reward.Metric { return headlineMetric("", s.Judge != "") }

// HeadlineOf returns the headline of some of s's scores. In a summary that was
// written without headlines, that is the accuracy.
func (s Summary) HeadlineOf(scores *Scores) *Headline {
	if scores.Headline != nil {
		return scores.Headline
	}
	return scores.accuracyAs(s.accuracyMetric())
}

func (s *Scores) accuracyAs(m reward.Metric) *Headline {
	return &Headline{Metric: m, Value: s.Accuracy, Interval: s.AccuracyInterval, Comparison: s.Comparison, Versus: s.Versus}
}

// headline needs the accuracy and comparisons of s.
func (t tally) headline(spots []spot, s *Scores) *Headline {
	var metrics []reward.Metric
	var values clusters
	for _, at := range spots {
		for _, a := range t.row.attempts[at.set][at.task] {
			if !slices.Contains(metrics, a.headline) {
				metrics = append(metrics, a.headline)
			}
			if o := a.outcomes[at.question]; !o.failed() {
				values.add(t.row, at, o.headline)
			}
		}
	}
	if slices.Contains(metrics, byReward) {
		return t.rewards(spots, values)
	}
	if len(metrics) == 1 && metrics[0] != reward.MetricF1 {
		return s.accuracyAs(metrics[0])
	}
	h := &Headline{Metric: mixed}
	if len(metrics) == 1 {
		h.Metric = metrics[0]
	}
	h.Value, h.Interval = values.share(t.seed)
	score := func(o outcome) *float64 { return &o.headline }
	h.Comparison = t.compare(spots, t.baseline, score, score)
	if t.reference != nil {
		h.Versus = new(t.compare(spots, t.reference, score, score))
	}
	return h
}

// average is the plain mean of some scores, or nil if one is missing.
func average(values []*float64) *float64 {
	if slices.Contains(values, nil) {
		return nil
	}
	var m mean
	for _, value := range values {
		m.add(value)
	}
	return m.value()
}
