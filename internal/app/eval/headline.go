package eval

import (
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
	return &Headline{Metric: s.accuracyMetric(), Value: scores.Accuracy, Interval: scores.AccuracyInterval, Comparison: scores.Comparison, Versus: scores.Versus}
}
