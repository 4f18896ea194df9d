package eval

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/memroll/memroll/internal/app/eval/diagnose"
	"github.com/memroll/memroll/reward"
)

// Table is a title, a header and the lines below it.
type Table struct {
	Title string
	Cells [][]string
}

// line is one row's scores on one dataset, or on all of them.
type line struct {
	name, dataset string
	system        *System
	*Scores
}

const allDatasets = "(all)"

func (s Summary) lines() (lines []line) {
	for _, name := range s.Order {
		r := s.Systems[name]
		for _, d := range s.Datasets {
			if scores := r.Datasets[d.Name]; scores != nil {
				lines = append(lines, line{name, d.Name, r, scores})
			}
		}
		if len(s.Datasets) > 1 {
			lines = append(lines, line{name, allDatasets, r, &r.Scores})
		}
	}
	return lines
}

const none = "-"

// within writes x times scale with that many decimals, and then its interval if it has one.
func within(x *float64, r *Range, decimals int, scale float64) string {
	switch {
	case x == nil:
		return none
	case r == nil:
		return fmt.Sprintf("%.*f", decimals, *x*scale)
	}
	return fmt.Sprintf("%.*f [%.*f, %.*f]", decimals, *x*scale, decimals, r[0]*scale, decimals, r[1]*scale)
}

func percent(x *float64) string { return within(x, nil, 1, 100) }

// Chance writes a p-value.
func Chance(p float64) string {
	if p < 0.001 {
		return "<0.001"
	}
	return fmt.Sprintf("%.3f", p)
}

func (c *Comparison) cells(against string, metric reward.Metric) [][]string {
	if c == nil || c.P == nil || c.Net == nil || c.NetInterval == nil {
		return nil
	}
	net := fmt.Sprintf("%+.1f [%+.1f, %+.1f]", *c.Net*100, c.NetInterval[0]*100, c.NetInterval[1]*100)
	return [][]string{{against, MetricName(metric), fmt.Sprint(c.Paired), percent(c.Benefit), percent(c.Tax), net, Chance(*c.P), c.NetSeeds.Each(1, 100)}}
}

// byLine makes a table with any number of lines for each row and dataset.
func (s Summary) byLine(title string, header []string, cells func(line) [][]string) Table {
	lead := func(name, dataset string) []string {
		if len(s.Datasets) == 1 {
			return []string{name}
		}
		return []string{name, dataset}
	}
	t := Table{title, [][]string{append(lead(s.rowWord(), "dataset"), header...)}}
	for _, l := range s.lines() {
		for _, rest := range cells(l) {
			t.Cells = append(t.Cells, append(lead(s.marked(l.name), l.dataset), rest...))
		}
	}
	return t
}

// marked returns a row's name as the tables give it.
func (s Summary) marked(name string) string {
	if s.Systems[name].NoSignal != "" {
		return name + " (no signal)"
	}
	return name
}

func (s Summary) rowWord() string {
	if s.Command == "ablate" {
		return "variant"
	}
	return "system"
}

// Tables leaves out tables with no line, and columns with no figure.
func (s Summary) Tables() (tables []Table) {
	all := []Table{s.seedsTable(), s.scoresTable(), s.forgettingTable(), s.datasetsTable(), s.pairedTable(), s.categoriesTable(), s.whyTable(), s.invalidTable(), s.evidenceTable(), s.costTable()}
	if s.ByReward() {
		all = []Table{s.seedsTable(), s.rewardTable(), s.invalidTable(), s.costTable()}
	}
	for _, t := range all {
		if len(t.Cells) > 1 {
			tables = append(tables, t.Trimmed())
		}
	}
	return tables
}

// Trimmed removes the columns with no figure from t, and returns it.
func (t Table) Trimmed() Table {
	for column := len(t.Cells[0]) - 1; column > 0; column-- {
		if !slices.ContainsFunc(t.Cells[1:], func(cells []string) bool { return cells[column] != none }) {
			for i := range t.Cells {
				t.Cells[i] = slices.Delete(t.Cells[i], column, column+1)
			}
		}
	}
	return t
}

// metrics returns the metrics that have a column, with the datasets' headlines first.
func (s Summary) metrics() (headlines, all []reward.Metric) {
	for _, l := range s.lines() {
		if m := l.Headline.Metric; m != mixed && !slices.Contains(headlines, m) {
			headlines = append(headlines, m)
		}
	}
	all = slices.Clone(headlines)
	for _, m := range []reward.Metric{s.accuracyMetric(), reward.MetricEM, reward.MetricF1} {
		if !slices.Contains(all, m) {
			all = append(all, m)
		}
	}
	return headlines, all
}

// by returns a score and its interval.
func (c *Scores) by(m reward.Metric) (*float64, *Range) {
	switch m {
	case reward.MetricEM:
		return c.EM, c.EMInterval
	case reward.MetricF1:
		return c.F1, c.F1Interval
	}
	return c.Accuracy, c.AccuracyInterval
}

// scoreCells counts the questions, and gives the score by each metric.
func (c *Scores) scoreCells(metrics []reward.Metric) []string {
	return append([]string{fmt.Sprint(c.Questions), fmt.Sprint(c.Failed)}, mapped(metrics, func(m reward.Metric) string {
		value, interval := c.by(m)
		return within(value, interval, 1, 100)
	})...)
}

func (s Summary) scoresTable() Table {
	title := fmt.Sprintf("Scores in %%, with %.0f%% intervals over tasks", s.Level*100) + s.ifRuns(" for the mean of these seeds")
	headlines, metrics := s.metrics()
	if len(headlines) == 1 {
		title += "; the headline is " + MetricName(headlines[0])
	}
	if s.Repeats > 1 {
		title += fmt.Sprintf("; %d repeats, with pass@%[1]d by %s", s.Repeats, MetricName(s.accuracyMetric()))
	}
	header := append([]string{"tasks", "questions", "failed"}, mapped(metrics, MetricName)...)
	return s.byLine(title, append(header, fmt.Sprint("pass@", s.Repeats), "headline"), func(l line) [][]string {
		cells := append([]string{fmt.Sprint(l.Tasks)}, l.scoreCells(metrics)...)
		pass, headline := none, none
		if p, ok := l.PassAt[s.Repeats]; ok {
			pass = percent(&p)
		}
		if len(headlines) != 1 {
			headline = MetricName(l.Headline.Metric)
		}
		return [][]string{append(cells, pass, headline)}
	})
}

func (s Summary) rewardTable() Table {
	number := func(x *float64, r *Range) string { return within(x, r, 3, 1) }
	title := fmt.Sprintf("Mean reward of an episode, with %.0f%% intervals over tasks", s.Level*100) + s.ifRuns("; those of a difference are over seeds too")
	return s.byLine(title, []string{"tasks", "failed", "reward", "against", "difference", "p", "difference by seed"}, func(l line) [][]string {
		h, against := l.Headline, none
		if h.Net != nil {
			against = l.system.Baseline
		}
		lines := [][]string{{fmt.Sprint(l.Tasks), fmt.Sprint(l.Failed), number(h.Value, h.Interval), against, number(h.Net, h.NetInterval), number(h.P, nil), h.NetSeeds.Each(3, 1)}}
		if v := h.Versus; v != nil && v.Net != nil {
			lines = append(lines, []string{none, none, none, l.system.Reference, number(v.Net, v.NetInterval), number(v.P, nil), v.NetSeeds.Each(3, 1)})
		}
		return lines
	})
}

func (s Summary) datasetsTable() Table {
	if len(s.Datasets) == 1 {
		return Table{}
	}
	header := make([]string, len(s.Datasets))
	headlines, _ := s.metrics()
	var lines [][]string
	for _, name := range s.Order {
		cells := []string{s.marked(name)}
		var values []*float64
		for i, d := range s.Datasets {
			h := new(Headline)
			if scores := s.Systems[name].Datasets[d.Name]; scores != nil {
				h = scores.Headline
				header[i] = fmt.Sprintf("%s (%s)", d.Name, MetricName(h.Metric))
			}
			cells, values = append(cells, percent(h.Value)), append(values, h.Value)
		}
		if len(headlines) > 1 { // scores in different metrics have no average
			values = nil
		}
		lines = append(lines, append(cells, percent(average(values))))
	}
	return Table{"Headlines in % by dataset", slices.Insert(lines, 0, slices.Concat([]string{s.rowWord()}, header, []string{"average"}))}
}

func (s Summary) pairedTable() Table {
	title := "Paired differences in points: benefit is scored only here, and tax only there" + s.ifRuns("; intervals and p are over tasks and seeds")
	return s.byLine(title, []string{"against", "metric", "answers", "benefit", "tax", "net", "p", "net by seed"}, func(l line) [][]string {
		h := l.Headline
		return append(h.cells(l.system.Baseline, h.Metric), h.Versus.cells(l.system.Reference, h.Metric)...)
	})
}

func (s Summary) categoriesTable() Table {
	_, metrics := s.metrics()
	header := append([]string{"category", "questions", "failed"}, mapped(metrics, MetricName)...)
	return s.byLine("By category, in %", header, func(l line) (lines [][]string) {
		if l.dataset == allDatasets {
			return nil
		}
		add := func(name string, c *Scores) { lines = append(lines, append([]string{name}, c.scoreCells(metrics)...)) }
		names := slices.Sorted(maps.Keys(l.Categories))
		for _, name := range names {
			add(name, l.Categories[name])
		}
		if len(names) > 1 {
			averages := mapped(mapped(metrics, l.categoryAverage), percent)
			lines = append(lines, append([]string{"(average)", none, none}, averages...))
		}
		if l.Unanswerable != nil {
			add("(unanswerable)", l.Unanswerable)
		}
		return lines
	})
}

func (c *Scores) categoryAverage(m reward.Metric) *float64 {
	return average(mapped(slices.Sorted(maps.Keys(c.Categories)), func(name string) *float64 {
		value, _ := c.Categories[name].by(m)
		return value
	}))
}

func (s Summary) whyTable() Table {
	header := []string{"never stored", "lost in an update", "deleted", "not retrieved", "shown but wrong", "no answer", "overflowed"}
	return s.byLine("Wrong answers by cause ("+s.Methods["why"]+"); the metric is "+MetricName(s.accuracyMetric()), header, func(l line) [][]string {
		if l.Why == nil {
			return nil
		}
		return [][]string{mapped(diagnose.Classes(), func(class diagnose.Class) string { return fmt.Sprint(l.Why[class]) })}
	})
}

// invalidTable is for the rows that left a question unanswered or wrote an invalid action.
func (s Summary) invalidTable() Table {
	title, first := "Missing answers and invalid actions", 0
	if s.ByReward() { // an episode has no questions
		title, first = "Invalid actions", 1
	}
	return s.byLine(title, []string{"unanswered", "steps", "with no action", "invalid actions"}[first:], func(l line) [][]string {
		if l.Steps == 0 || l.Unanswered+l.InvalidActions == 0 {
			return nil
		}
		return [][]string{mapped([]int{l.Unanswered, l.Steps, l.NoAction, l.InvalidActions}[first:], strconv.Itoa)}
	})
}

func (s Summary) evidenceTable() Table {
	title := "Evidence in % (by the units' sources, and by string heuristics where a model wrote them); the oracle's metric is " + MetricName(s.accuracyMetric())
	return s.byLine(title, []string{"preserved", "recall", "oracle accuracy", "tax left"}, func(l line) [][]string {
		if l.EvidencePreserved == nil {
			return nil
		}
		cells := []string{percent(l.EvidencePreserved), percent(l.EvidenceRecall), none, none}
		if l.Oracle != nil {
			cells[2], cells[3] = percent(&l.Oracle.Accuracy), percent(l.Oracle.Tax)
		}
		return [][]string{cells}
	})
}

func (s Summary) costTable() Table {
	header := []string{"calls", "in reading", "to answer a question", "prompt tokens", "completion tokens", "cut off", "seconds in calls", "units stored", "tokens stored", "web calls"}
	web := slices.ContainsFunc(s.lines(), func(l line) bool { return l.Cost != nil && l.Cost.WebCalls > 0 })
	return s.byLine("Cost of a task", header, func(l line) [][]string {
		c := l.Cost
		if c == nil || l.dataset == allDatasets {
			return nil
		}
		cells := strings.Fields(fmt.Sprintf("%.1f %.1f %.1f %.0f %.0f %.1f %.2f %s %s %.1f",
			c.Calls, c.ReadingCalls, c.AnsweringCallsPerQuestion, c.PromptTokens, c.CompletionTokens, c.Cut, c.Seconds,
			within(c.StoreUnits, nil, 1, 1), within(c.StoreTokens, nil, 0, 1), c.WebCalls))
		if l.Headline.ByReward() {
			cells[1], cells[2] = none, none
		}
		if !web {
			cells[len(cells)-1] = none
		}
		return [][]string{cells}
	})
}
