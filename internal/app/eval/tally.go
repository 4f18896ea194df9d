package eval

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/memroll/memroll/internal/app/eval/diagnose"
	"github.com/memroll/memroll/internal/app/eval/stats"
	"github.com/memroll/memroll/reward"
)

// tally works out a row's scores. The rows that it is compared with may be nil.
type tally struct {
	row, baseline, reference *row
	seed                     int64
}

// position is that of one question in a row's sets.
type position struct{ set, task, question int }

// A figure picks one of an answer's scores, or nil if the answer has none.
type figure func(*outcome) *float64

func correctness(o *outcome) *float64 { return asScore(o.Correct) }

func asScore(right *bool) *float64 {
	if right == nil {
		return nil
	}
	return new(float64(oneIf(*right)))
}

func oneIf(b bool) int {
	if b {
		return 1
	}
	return 0
}

// clusters sums scores by task. A task counts as one at all of its document
// counts, as its questions are the same, and so do the cuts of one conversation.
type clusters struct {
	index map[[2]int]int
	sums  []stats.Cluster
}

func (c *clusters) add(r *row, at position, x float64) {
	if c.index == nil {
		c.index = map[[2]int]int{}
	}
	key := [2]int{r.sets[at.set].file, r.sets[at.set].heads[at.task].family}
	if _, ok := c.index[key]; !ok {
		c.index[key], c.sums = len(c.sums), append(c.sums, stats.Cluster{})
	}
	c.sums[c.index[key]].Sum += x
	c.sums[c.index[key]].N++
}

// estimate returns the mean and its interval. A reward has no bounds, so one task gives it none.
func (c *clusters) estimate(metric reward.Metric, seed int64) (*float64, *Range) {
	if len(c.sums) == 0 {
		return nil, nil
	}
	interval := stats.Share
	if metric == byReward {
		interval = stats.Mean
	}
	i := interval(c.sums, seed)
	if metric == byReward && len(c.sums) < 2 {
		return &i.Mean, nil
	}
	return &i.Mean, &Range{i.Low, i.High}
}

// over returns the scores on some of the row's sets, with cost and categories.
func (t tally) over(sets []int) *Scores {
	var all, unanswerable []position
	categories := map[string][]position{}
	var attempts []attempt
	for _, i := range sets {
		for place, h := range t.row.sets[i].heads {
			attempts = append(attempts, t.row.attempts[i][place]...)
			for q, question := range h.questions {
				at := position{i, place, q}
				all = append(all, at)
				if question.Category != "" {
					categories[question.Category] = append(categories[question.Category], at)
				}
				if question.Unanswerable {
					unanswerable = append(unanswerable, at)
				}
			}
		}
	}
	s := t.scores(all)
	s.addWork(attempts)
	s.Categories = map[string]*Scores{}
	var accuracies []*float64
	for _, name := range slices.Sorted(maps.Keys(categories)) {
		s.Categories[name] = t.scores(categories[name])
		accuracies = append(accuracies, s.Categories[name].Accuracy)
	}
	s.CategoryAverage = average(accuracies)
	if len(unanswerable) > 0 {
		s.Unanswerable = t.scores(unanswerable)
	}
	return s
}

// outcomes yields every repeat's answer to each question.
func (t tally) outcomes(questions []position) iter.Seq2[position, *outcome] {
	return func(yield func(position, *outcome) bool) {
		for _, at := range questions {
			for _, a := range t.row.attempts[at.set][at.task] {
				if !yield(at, &a.outcomes[at.question]) {
					return
				}
			}
		}
	}
}

// values returns a figure of each answer that has it.
func (t tally) values(questions []position, of figure) (values []*float64) {
	for _, o := range t.outcomes(questions) {
		if x := of(o); x != nil {
			values = append(values, x)
		}
	}
	return values
}

func (t tally) estimate(questions []position, metric reward.Metric, of figure) (*float64, *Range) {
	var c clusters
	for at, o := range t.outcomes(questions) {
		if x := of(o); x != nil {
			c.add(t.row, at, *x)
		}
	}
	return c.estimate(metric, t.seed)
}

// measure returns a figure's mean, and its differences from the other rows'.
func (t tally) measure(questions []position, metric reward.Metric, of figure) *Headline {
	h := &Headline{Metric: metric, Comparison: t.compare(questions, t.baseline, metric, of, of)}
	h.Value, h.Interval = t.estimate(questions, metric, of)
	if t.reference != nil {
		h.Versus = new(t.compare(questions, t.reference, metric, of, of))
	}
	return h
}

func (t tally) scores(questions []position) *Scores {
	s := &Scores{Questions: len(questions)}
	tasks, metric := map[[2]int]bool{}, reward.Metric("")
	for at, o := range t.outcomes(questions) {
		tasks[[2]int{at.set, at.task}] = true
		s.count(o)
		if metric == "" {
			metric = o.metric
		} else if metric != o.metric {
			metric = mixed
		}
	}
	s.Tasks = len(tasks)
	if metric != reward.MetricEM && metric != reward.MetricJudge {
		s.Headline = t.measure(questions, metric, func(o *outcome) *float64 { return o.headline })
	}
	if metric == byReward { // no answer was right or wrong
		return s
	}
	accuracy := t.measure(questions, metric, correctness)
	s.Accuracy, s.AccuracyInterval, s.Comparison, s.Versus = accuracy.Value, accuracy.Interval, accuracy.Comparison, accuracy.Versus
	s.Headline = cmp.Or(s.Headline, accuracy)
	s.EM, s.EMInterval = t.estimate(questions, metric, func(o *outcome) *float64 { return o.EM })
	s.F1, s.F1Interval = t.estimate(questions, metric, func(o *outcome) *float64 { return o.F1 })
	s.EvidenceRecall = average(t.values(questions, func(o *outcome) *float64 { return o.EvidenceRecall }))
	s.EvidencePreserved = average(t.values(questions, func(o *outcome) *float64 { return o.EvidencePreserved }))
	s.PassAt = t.passAt(questions)
	oracle := func(o *outcome) *float64 { return asScore(o.OracleCorrect) }
	if values := t.values(questions, oracle); len(values) > 0 {
		s.Oracle = &Oracle{Scored: len(values), Accuracy: *average(values), Tax: t.compare(questions, t.baseline, metric, oracle, correctness).Tax}
	}
	return s
}

func (s *Scores) count(o *outcome) {
	if o.Error != "" {
		s.Failed++
		s.TooLong += oneIf(o.tooLong)
		s.Unjudged += oneIf(o.EM != nil)
		s.LastError = o.Error
		return
	}
	s.Scored++
	s.Unanswered += oneIf(o.blank)
	s.Overflowed += oneIf(o.overflowed)
	s.Trimmed += oneIf(o.trimmed)
	if o.Why == "" {
		return
	}
	if s.Why == nil {
		s.Why = map[diagnose.Class]int{}
	}
	for _, class := range diagnose.Classes() {
		s.Why[class] += oneIf(class == o.Why)
	}
}

// passAt is for 1, 2, 4… tries, and all of them. It is over the questions with no failed repeat.
func (t tally) passAt(questions []position) map[int]float64 {
	repeats, chances := len(t.row.attempts[0][0]), map[int][]*float64{}
	for i := range questions {
		scores, right := t.values(questions[i:i+1], correctness), 0
		if repeats < 2 || len(scores) < repeats {
			continue
		}
		for _, score := range scores {
			right += int(*score)
		}
		for k := 1; k < 2*repeats; k *= 2 {
			tries := min(k, repeats)
			chances[tries] = append(chances[tries], new(stats.PassAt(tries, repeats, right)))
		}
	}
	pass := map[int]float64{}
	for tries, values := range chances {
		pass[tries] = *average(values)
	}
	return pass
}

// compare pairs each answer with the other row's to the same question, in the same repeat.
func (t tally) compare(questions []position, other *row, metric reward.Metric, ours, theirs figure) Comparison {
	var tax stats.Tax
	var differences clusters
	distinct := map[position]bool{}
	for at, o := range t.outcomes(questions) {
		if other == nil || !sameQuestion(t.row, other, at) {
			continue
		}
		x, y := ours(o), theirs(&other.attempts[at.set][at.task][o.Repeat].outcomes[at.question])
		if x != nil && y != nil {
			tax.Add(*x, *y)
			distinct[position{t.row.sets[at.set].file, at.task, at.question}] = true
			differences.add(t.row, at, *x-*y)
		}
	}
	benefit, paid, net := tax.Shares()
	c := Comparison{Paired: int(tax.Questions), Benefit: &benefit, Tax: &paid, Net: &net}
	switch {
	case c.Paired == 0, other == t.row && metric == byReward:
		return Comparison{}
	case other == t.row:
		return c
	case metric == byReward:
		c.Benefit, c.Tax = nil, nil
		c.Net, c.NetInterval = differences.estimate(metric, t.seed)
	default:
		i := stats.Difference(differences.sums, len(distinct), t.seed)
		c.NetInterval = &Range{i.Low, i.High}
	}
	c.P = new(stats.PairedP(differences.sums, t.seed))
	return c
}

// sameQuestion is false where a sweep, such as one over the seed, built other tasks.
func sameQuestion(r, other *row, at position) bool {
	if at.set >= len(other.sets) || at.task >= len(other.sets[at.set].heads) {
		return false
	}
	ours, theirs := r.sets[at.set].heads[at.task].questions[at.question], other.sets[at.set].heads[at.task].questions
	return at.question < len(theirs) && ours.Text == theirs[at.question].Text && slices.Equal(ours.Answers, theirs[at.question].Answers)
}

// average is the plain mean of some scores, or nil if there are none or one is missing.
func average(values []*float64) *float64 {
	if len(values) == 0 || slices.Contains(values, nil) {
		return nil
	}
	sum := 0.0
	for _, value := range values {
		sum += *value
	}
	return new(sum / float64(len(values)))
}
