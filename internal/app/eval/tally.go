package eval

import (
	"cmp"
	"slices"

	"github.com/samber/lo"

	"github.com/memroll/memroll/internal/app/eval/diagnose"
	"github.com/memroll/memroll/internal/app/eval/stats"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/reward"
)

func (e *evaluation) summarize() Summary {
	c := &e.Config
	s := Summary{
		Format: format, ScoringVersion: reward.Version, Command: e.Command, Model: e.model, Embedder: e.embedder, Judge: e.judge,
		Seed: c.Seed, Repeats: c.Eval.Repeats, Level: stats.Level, Reused: int(e.reused.Load()), Systems: map[string]*System{},
		Datasets: mapped(e.rows[0].sets, func(d *set) Dataset { return d.Dataset }),
		Methods: map[string]string{
			"accuracy": "exact match", "why": "string heuristic",
			"evidence_preserved": "string heuristic", "evidence_recall": "the units' sources, and a string heuristic for those that a model wrote", "oracle": "units chosen by a string heuristic",
		},
	}
	if e.judge != "" {
		s.Methods["accuracy"] = "model-judged"
	}
	if c.Eval.Diagnose == byJudge {
		s.Methods["why"] = "model-judged"
	}
	if n := len(e.rows[0].seeds); n > 1 {
		s.Seeds, s.Methods["seeds"] = n, e.seedsChange()
	}
	firsts := lo.UniqBy(e.rows, func(r *row) string { return r.Name })
	named := lo.KeyBy(firsts, func(r *row) string { return r.Name })
	for _, r := range firsts {
		t := tally{row: r, baseline: named[r.Baseline], reference: named[r.Reference], seed: c.Seed, repeats: c.Eval.Repeats, seedsAreRuns: s.SeedsAreRuns()}
		result := &System{
			System: r.System, Answers: r.file, Settings: r.settings, Differences: r.differences, Memories: r.memories,
			Baseline: r.Baseline, Reference: r.Reference, NoSignal: r.NoSignal, Datasets: map[string]*Scores{},
		}
		if k := r.Checkpoint; k != nil {
			result.Checkpoint, result.Version = k.Label, k.version
		}
		e.describeSeeds(result, r)
		pooled := lo.Times(len(r.sets), r.pooled)
		for i, d := range r.sets {
			scores := t.over(pooled[i])
			result.Datasets[d.Name], result.Scores = scores, *scores
		}
		if len(r.sets) > 1 {
			result.Scores = *t.over(slices.Concat(pooled...))
		}
		result.Average = average(mapped(r.sets, func(d *set) *float64 { return result.Datasets[d.Name].Accuracy }))
		s.Order, s.Systems[r.Name] = append(s.Order, r.Name), result
	}
	return s
}

// tally works out a row's scores over all of its seeds. The rows that it is compared with may be nil.
type tally struct {
	row, baseline, reference *row
	seed                     int64
	repeats                  int
	seedsAreRuns             bool
}

// A figure picks one of an answer's scores, or nil if the answer has none.
type figure func(*outcome) *float64

func correctness(o *outcome) *float64 { return asScore(o.Correct) }
func exactMatch(o *outcome) *float64  { return o.EM }
func overlap(o *outcome) *float64     { return o.F1 }

// having returns the outcomes that have the figure.
func (f figure) having(all []*outcome) []*outcome {
	return slices.DeleteFunc(slices.Clone(all), func(o *outcome) bool { return f(o) == nil })
}

// mean is over the outcomes that have the figure.
func mean(all []*outcome, of figure) *float64 { return average(mapped(of.having(all), of)) }

// over returns the scores on some tasks, with cost and categories.
func (t tally) over(tasks [][]attempt) *Scores {
	var all []*outcome
	for _, repeats := range tasks {
		for q := range repeats[0].outcomes {
			all = append(all, mapped(repeats, func(a attempt) *outcome { return &a.outcomes[q] })...)
		}
	}
	s := t.scores(all)
	s.addWork(slices.Concat(tasks...))
	s.Forgetting = t.forgetting(tasks, all)
	s.Categories = map[string]*Scores{}
	for _, alike := range lo.PartitionBy(all, func(o *outcome) string { return o.Category }) {
		if name := alike[0].Category; name != "" {
			s.Categories[name] = t.scores(alike)
		}
	}
	s.CategoryAverage = s.categoryAverage(reward.MetricJudge)
	if unanswerable := slices.DeleteFunc(all, func(o *outcome) bool { return !o.Unanswerable }); len(unanswerable) > 0 {
		s.Unanswerable = t.scores(unanswerable)
	}
	return s
}

// scores takes the outcomes of some questions, with each one's seeds and repeats side by side.
func (t tally) scores(all []*outcome) *Scores {
	tasks := lo.PartitionBy(all, func(o *outcome) [2]int { return [2]int{o.at.set, o.at.task} })
	s, metric := &Scores{Tasks: len(tasks), Questions: len(all) / t.repeats / len(t.row.seeds)}, all[0].metric
	for _, o := range all {
		s.count(o)
		if o.metric != metric {
			metric = mixed
		}
	}
	if metric != reward.MetricEM && metric != reward.MetricJudge {
		s.Headline = t.measure(all, metric, func(o *outcome) *float64 { return o.headline })
	}
	if metric == byReward { // no answer was right or wrong
		return s
	}
	accuracy := t.measure(all, metric, correctness)
	s.Accuracy, s.AccuracyInterval, s.Comparison, s.Versus = accuracy.Value, accuracy.Interval, accuracy.Comparison, accuracy.Versus
	s.Headline = cmp.Or(s.Headline, accuracy)
	s.EM, s.EMInterval = t.estimate(all, metric, exactMatch)
	s.F1, s.F1Interval = t.estimate(all, metric, overlap)
	s.AccuracySeeds, s.EMSeeds, s.F1Seeds = accuracy.Seeds, t.spread(all, exactMatch), t.spread(all, overlap)
	s.EvidenceRecall = mean(all, func(o *outcome) *float64 { return o.EvidenceRecall })
	s.EvidencePreserved = mean(all, func(o *outcome) *float64 { return o.EvidencePreserved })
	s.PassAt = t.passAt(all)
	oracle := figure(func(o *outcome) *float64 { return asScore(o.OracleCorrect) })
	if asked := oracle.having(all); len(asked) > 0 {
		s.Oracle = &Oracle{Scored: len(asked), Accuracy: *mean(asked, oracle), Tax: t.compare(asked, t.baseline, metric, oracle, correctness).Tax}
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

// addWork sums the attempts' counts, and takes the mean cost of those that answered every question.
func (s *Scores) addWork(attempts []attempt) {
	var unparsed Unparsed
	var u memsys.Usage
	var whole, questions, reading, units, tokens int
	var wallSeconds float64
	for _, a := range attempts {
		unparsed.Reading += a.memory.Usage.Unparsed
		unparsed.Answering += a.answering.Unparsed
		s.add(a.steps)
		if a.partial {
			continue
		}
		u.Add(a.memory.Usage)
		u.Add(a.answering)
		whole, questions = whole+1, questions+len(a.outcomes)
		reading, units, tokens = reading+a.memory.Usage.Calls, units+a.memory.Units, tokens+a.memory.Tokens
		wallSeconds += a.memory.WallSeconds + a.slowest
	}
	if unparsed != (Unparsed{}) {
		s.Unparsed = &unparsed
	}
	if whole == 0 {
		return
	}
	each := func(n int) float64 { return float64(n) / float64(whole) }
	s.Cost = &Cost{
		Calls: each(u.Calls), ReadingCalls: each(reading), PromptTokens: each(u.PromptTokens), CompletionTokens: each(u.CompletionTokens),
		Cut: each(u.Cut), Embedded: each(u.Embedded), Reranked: each(u.Reranked), WebCalls: each(u.WebCalls),
		Seconds: u.InCalls.Seconds() / float64(whole), WallSeconds: wallSeconds / float64(whole),
		ReadingCallsPerQuestion: float64(reading) / float64(questions), AnsweringCallsPerQuestion: float64(u.Calls-reading) / float64(questions),
	}
	if !slices.ContainsFunc(attempts, func(a attempt) bool { return a.memory.Unlisted }) {
		s.Cost.StoreUnits, s.Cost.StoreTokens = new(each(units)), new(each(tokens))
	}
}

// measure returns a figure's mean, and its differences from the other rows'.
func (t tally) measure(all []*outcome, metric reward.Metric, of figure) *Headline {
	h := &Headline{Metric: metric, Seeds: t.spread(all, of), Comparison: t.compare(all, t.baseline, metric, of, of)}
	h.Value, h.Interval = t.estimate(all, metric, of)
	if t.reference != nil {
		h.Versus = new(t.compare(all, t.reference, metric, of, of))
	}
	return h
}

// clusters sums a figure by task. A task counts as one at all of its document
// counts, as its questions are the same, and so do the cuts of one conversation.
func (t tally) clusters(all []*outcome, of figure) []stats.Cluster {
	tasks := lo.PartitionBy(t.shared(all, of), func(o *outcome) [2]int {
		s := t.row.sets[o.at.set]
		return [2]int{s.file, s.tasks[o.at.task].family}
	})
	return mapped(tasks, func(task []*outcome) stats.Cluster {
		return stats.Cluster{Sum: sum(mapped(task, of)), N: float64(len(task))}
	})
}

// estimate returns a figure's mean and its interval. A reward has no bounds, so one task gives it none.
func (t tally) estimate(all []*outcome, metric reward.Metric, of figure) (*float64, *Range) {
	clusters, interval := t.clusters(all, of), stats.Share
	if len(clusters) == 0 {
		return nil, nil
	}
	if metric == byReward {
		interval = stats.Mean
	}
	i := interval(clusters, t.seed)
	if metric == byReward && len(clusters) < 2 {
		return &i.Mean, nil
	}
	return &i.Mean, &Range{i.Low, i.High}
}

// passAt is for 1, 2, 4… tries, and all of them. It is over the questions with no failed repeat.
func (t tally) passAt(all []*outcome) map[int]float64 {
	var right []int
	for repeats := range slices.Chunk(mapped(all, correctness), t.repeats) {
		if !slices.Contains(repeats, nil) {
			right = append(right, int(sum(repeats)))
		}
	}
	if t.repeats < 2 || len(right) == 0 {
		return nil
	}
	pass := map[int]float64{}
	for k := 1; k < 2*t.repeats; k *= 2 {
		tries := min(k, t.repeats)
		pass[tries] = *average(mapped(right, func(n int) *float64 { return new(stats.PassAt(tries, t.repeats, n)) }))
	}
	return pass
}

// compare pairs each answer with the other row's to the same question, in the same seed and repeat.
func (t tally) compare(all []*outcome, other *row, metric reward.Metric, ours, theirs figure) Comparison {
	difference := figure(func(o *outcome) *float64 {
		if other == nil || !sameQuestion(t.row, other, o.at) {
			return nil
		}
		x, y := ours(o), theirs(&other.seeds[o.seed].attempts[o.at.set][o.at.task][o.Repeat].outcomes[o.at.question])
		if x == nil || y == nil {
			return nil
		}
		return new(*x - *y)
	})
	paired := t.shared(all, difference)
	if len(paired) == 0 || other == t.row && metric == byReward {
		return Comparison{}
	}
	benefit, tax, net := stats.Tax(mapped(paired, func(o *outcome) float64 { return *difference(o) }))
	c := Comparison{Paired: len(paired), Benefit: &benefit, Tax: &tax, Net: &net}
	if other == t.row {
		return c
	}
	clusters := t.clusters(paired, difference)
	distinct := len(lo.UniqBy(paired, func(o *outcome) position { return position{t.row.sets[o.at.set].file, o.at.task, o.at.question} }))
	c.NetSeeds = t.spread(paired, difference)
	if metric == byReward {
		c.Benefit, c.Tax = nil, nil
	}
	var i stats.Interval
	var p float64
	switch {
	case !t.seedsAreRuns && metric == byReward:
		i, p = stats.Mean(clusters, t.seed), stats.PairedP(clusters, t.seed)
	case !t.seedsAreRuns:
		i, p = stats.Difference(clusters, distinct, t.seed), stats.PairedP(clusters, t.seed)
	case c.NetSeeds.N < 2: // the other seeds failed, so nothing says how they vary
		return c
	case metric == byReward:
		i, p = stats.SeededMean(clusters, c.NetSeeds.Known(), t.seed)
	default:
		i, p = stats.SeededDifference(clusters, distinct, c.NetSeeds.Known(), t.seed)
	}
	c.P = &p
	if metric == byReward {
		c.Net = &i.Mean
	}
	if metric != byReward || len(clusters) > 1 { // a reward has no bounds
		c.NetInterval = &Range{i.Low, i.High}
	}
	return c
}

// sameQuestion is false where a sweep, such as one over the seed, built other tasks.
func sameQuestion(r, other *row, at position) bool {
	if at.set >= len(other.sets) || at.task >= len(other.sets[at.set].tasks) {
		return false
	}
	ours, theirs := r.sets[at.set].tasks[at.task].questions[at.question], other.sets[at.set].tasks[at.task].questions
	return at.question < len(theirs) && ours.Text == theirs[at.question].Text && slices.Equal(ours.Answers, theirs[at.question].Answers)
}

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

func sum(values []*float64) (total float64) {
	for _, value := range values {
		total += *value
	}
	return total
}

// average is the plain mean of some scores, or nil if there are none or one is missing.
func average(values []*float64) *float64 {
	if len(values) == 0 || slices.Contains(values, nil) {
		return nil
	}
	return new(sum(values) / float64(len(values)))
}
