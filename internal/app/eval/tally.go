package eval

import (
	"maps"
	"slices"

	"github.com/memroll/memroll/internal/app/eval/diagnose"
	"github.com/memroll/memroll/internal/app/eval/stats"
)

// tally works out a row's scores. The rows that it is compared with may be nil.
type tally struct {
	row, baseline, reference *row
	seed                     int64
}

// spot is one question of a row's sets.
type spot struct{ set, task, question int }

type mean stats.Cluster

func (m *mean) add(x *float64) {
	if x != nil {
		m.Sum, m.N = m.Sum+*x, m.N+1
	}
}

func (m mean) value() *float64 {
	if m.N == 0 {
		return nil
	}
	return new(m.Sum / m.N)
}

// clusters sums scores by task. A task counts as one at all of its document
// counts, as its questions are the same, and so do the cuts of one conversation.
type clusters struct {
	index map[[2]int]int
	sums  []stats.Cluster
}

func (c *clusters) add(r *row, at spot, x float64) {
	key := [2]int{r.sets[at.set].file, r.sets[at.set].heads[at.task].family}
	i, ok := c.index[key]
	if !ok {
		if c.index == nil {
			c.index = map[[2]int]int{}
		}
		i, c.index[key], c.sums = len(c.sums), len(c.sums), append(c.sums, stats.Cluster{})
	}
	c.sums[i].Sum += x
	c.sums[i].N++
}

func (c *clusters) share(seed int64) (*float64, *Range) {
	if len(c.sums) == 0 {
		return nil, nil
	}
	i := stats.Share(c.sums, seed)
	return &i.Mean, &Range{i.Low, i.High}
}

func credit(right bool) float64 {
	if right {
		return 1
	}
	return 0
}

// over returns the scores on some of the row's sets, with cost and categories.
func (t tally) over(sets []int) *Scores {
	var spots, unanswerable []spot
	categories := map[string][]spot{}
	var total Cost
	var whole, questions float64
	var unparsed Unparsed
	var conduct Conduct
	for _, i := range sets {
		for place, h := range t.row.sets[i].heads {
			for q, question := range h.questions {
				if spots = append(spots, spot{i, place, q}); question.Category != "" {
					categories[question.Category] = append(categories[question.Category], spot{i, place, q})
				}
				if question.Unanswerable {
					unanswerable = append(unanswerable, spot{i, place, q})
				}
			}
			for _, a := range t.row.attempts[i][place] {
				unparsed.Reading += a.unparsed.Reading
				unparsed.Answering += a.unparsed.Answering
				conduct.add(a.conduct)
				if a.cost != nil {
					whole, questions = whole+1, questions+float64(len(h.questions))
					for f, field := range a.cost.fields() {
						*total.fields()[f] += *field
					}
				}
			}
		}
	}
	s := t.scores(spots)
	s.Conduct = conduct
	if whole > 0 {
		reading, answering := total.ReadingCalls, total.Calls-total.ReadingCalls
		for _, field := range total.fields() {
			*field /= whole
		}
		total.ReadingCallsPerQuestion, total.AnsweringCallsPerQuestion = reading/questions, answering/questions
		s.Cost = &total
	}
	if unparsed != (Unparsed{}) {
		s.Unparsed = &unparsed
	}
	if len(categories) > 0 {
		s.Categories = map[string]*Scores{}
	}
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

func (t tally) scores(spots []spot) *Scores {
	s := &Scores{Questions: len(spots)}
	var accuracy, em, f1 clusters
	var recall, preserved, oracle mean
	var complete []int // the right answers of each question with no failure
	repeats := 0
	for i, at := range spots {
		if i == 0 || spots[i-1].set != at.set || spots[i-1].task != at.task {
			s.Tasks++
		}
		attempts, right, failed := t.row.attempts[at.set][at.task], 0, s.Failed
		for _, a := range attempts {
			o := a.outcomes[at.question]
			if !o.failed() || o.unjudged {
				em.add(t.row, at, o.em)
				f1.add(t.row, at, o.f1)
			}
			if o.failed() {
				s.Unjudged += int(credit(o.unjudged))
				s.Failed, s.TooLong, s.LastError = s.Failed+1, s.TooLong+int(credit(o.tooLong)), o.failure
				continue
			}
			s.Scored, s.Unanswered, right = s.Scored+1, s.Unanswered+int(credit(o.blank)), right+int(credit(o.correct))
			accuracy.add(t.row, at, credit(o.correct))
			s.Overflowed, s.Trimmed = s.Overflowed+int(credit(o.overflowed)), s.Trimmed+int(credit(o.trimmed))
			recall.add(o.recall)
			preserved.add(o.preserved)
			oracle.add(o.oracleCredit())
			if o.why != "" {
				if s.Why == nil {
					s.Why = map[diagnose.Class]int{}
					for _, class := range diagnose.Classes() {
						s.Why[class] = 0
					}
				}
				s.Why[o.why]++
			}
		}
		if repeats = len(attempts); s.Failed == failed {
			complete = append(complete, right)
		}
	}
	s.Accuracy, s.AccuracyInterval = accuracy.share(t.seed)
	s.EM, s.EMInterval = em.share(t.seed)
	s.F1, s.F1Interval = f1.share(t.seed)
	s.EvidenceRecall, s.EvidencePreserved, s.PassAt = recall.value(), preserved.value(), passAt(complete, repeats)
	s.Comparison = t.compare(spots, t.baseline, outcome.credit, outcome.credit)
	if t.reference != nil {
		s.Versus = new(t.compare(spots, t.reference, outcome.credit, outcome.credit))
	}
	if oracle.N > 0 {
		s.Oracle = &Oracle{Scored: int(oracle.N), Accuracy: *oracle.value(), Tax: t.compare(spots, t.baseline, outcome.oracleCredit, outcome.credit).Tax}
	}
	s.Headline = t.headline(spots, s)
	if s.Headline.Metric == byReward { // no answer was right or wrong
		return &Scores{
			Tasks: s.Tasks, Questions: s.Questions, Scored: s.Scored, Failed: s.Failed, TooLong: s.TooLong,
			Overflowed: s.Overflowed, LastError: s.LastError, Headline: s.Headline,
		}
	}
	return s
}

// passAt is for 1, 2, 4… tries, and all of them.
func passAt(right []int, repeats int) map[int]float64 {
	if repeats < 2 || len(right) == 0 {
		return nil
	}
	pass := map[int]float64{}
	for k := 1; k < 2*repeats; k *= 2 {
		k, sum := min(k, repeats), 0.0
		for _, n := range right {
			sum += stats.PassAt(k, repeats, n)
		}
		pass[k] = sum / float64(len(right))
	}
	return pass
}

// compare pairs each answer with the other row's to the same question, in the same repeat.
func (t tally) compare(spots []spot, other *row, ourScore, theirScore func(outcome) *float64) Comparison {
	var tax stats.Tax
	var differences clusters
	distinct := map[spot]bool{}
	for _, at := range spots {
		if other == nil || !sameQuestion(t.row, other, at) {
			continue
		}
		for repeat, a := range t.row.attempts[at.set][at.task] {
			ours, theirs := a.outcomes[at.question], other.attempts[at.set][at.task][repeat].outcomes[at.question]
			if score := ourScore(ours); score != nil && !ours.failed() && !theirs.failed() {
				tax.Add(*score, *theirScore(theirs))
				distinct[spot{t.row.sets[at.set].file, at.task, at.question}] = true
				differences.add(t.row, at, *score-*theirScore(theirs))
			}
		}
	}
	if tax.Questions == 0 {
		return Comparison{}
	}
	benefit, paid, net := tax.Shares()
	c := Comparison{Paired: int(tax.Questions), Benefit: &benefit, Tax: &paid, Net: &net}
	if other != t.row {
		i := stats.Difference(differences.sums, len(distinct), t.seed)
		c.NetInterval, c.P = &Range{i.Low, i.High}, new(stats.PairedP(differences.sums, t.seed))
	}
	return c
}

// sameQuestion is false where a sweep, such as one over the seed, built other tasks.
func sameQuestion(r, other *row, at spot) bool {
	if at.set >= len(other.sets) || at.task >= len(other.sets[at.set].heads) {
		return false
	}
	ours, theirs := r.sets[at.set].heads[at.task].questions[at.question], other.sets[at.set].heads[at.task].questions
	return at.question < len(theirs) && ours.Text == theirs[at.question].Text && slices.Equal(ours.Answers, theirs[at.question].Answers)
}
