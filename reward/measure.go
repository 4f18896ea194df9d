package reward

import (
	"slices"
	"strings"
	"unicode"

	"github.com/memroll/memroll/task"
)

// The values of [task.Task.Dataset] that have an official scorer.
const (
	hotpotQA    = "hotpotqa"
	twoWiki     = "2wiki"
	musique     = "musique"
	locomo      = "locomo"
	longMemEval = "longmemeval"
	personaMem  = "personamem"
)

func official(dataset string) bool {
	return slices.Contains([]string{hotpotQA, twoWiki, musique, locomo, longMemEval, personaMem}, dataset)
}

// OwnMetric returns the metric in which a benchmark's results are published. It
// is [MetricEM] for any dataset but "locomo" and "longmemeval".
func OwnMetric(dataset string) Metric {
	switch dataset {
	case locomo:
		return MetricF1
	case longMemEval:
		return MetricJudge
	}
	return MetricEM
}

// Measure returns the exact match and the F1 of one prediction, each from 0 to
// 1 and each the best over q's golds. The datasets "hotpotqa", "2wiki",
// "musique", "locomo" and "personamem" have the rules of their official scorers,
// and "longmemeval" has HotpotQA's. For any other, punctuation and width do not
// count in any script, and a script without spaces is compared by characters.
//
// A blank prediction scores 0. An unanswerable question scores 1 if the
// prediction abstains in words, such as "unknown", and offers no guess. In
// LoCoMo its F1 is also 1 wherever the official phrases occur, guess or not.
func Measure(dataset string, q task.Question, prediction string) (em, f1 float64) {
	if strings.TrimSpace(prediction) == "" {
		return 0, 0
	}
	if q.Unanswerable && !official(dataset) {
		abstained := oneIf(abstainsInAnyWords(q.Text, prediction))
		return abstained, abstained
	}
	if q.Unanswerable {
		abstained := abstains(q.Text, prediction)
		return oneIf(abstained), oneIf(abstained || dataset == locomo && locomoAbstains(prediction))
	}
	for _, gold := range q.Answers {
		var e, f float64
		switch dataset {
		case locomo:
			e, f = locomoScores(q.Category, prediction, gold)
		case personaMem:
			e = oneIf(choosesOnly(prediction, gold))
			f = e
		case musique:
			e, f = oneIf(ExactMatch(prediction, gold)), musiqueF1(prediction, gold)
		case hotpotQA, twoWiki, longMemEval:
			e, f = oneIf(ExactMatch(prediction, gold)), F1(prediction, gold)
		default:
			e, f = generalScores(prediction, gold)
		}
		em, f1 = max(em, e), max(f1, f)
	}
	return em, f1
}

func locomoAbstains(prediction string) bool {
	prediction = lower(prediction)
	return strings.Contains(prediction, "no information available") || strings.Contains(prediction, "not mentioned")
}

// locomoScores takes a category by its name or by the benchmark's number.
func locomoScores(category, prediction, gold string) (em, f1 float64) {
	if category == "open-domain" || category == "3" {
		gold, _, _ = strings.Cut(gold, ";")
	}
	em = oneIf(slices.Equal(distinct(locomoWords(prediction)), distinct(locomoWords(gold))))
	if !locomoLists(category) {
		return em, overlap(locomoStems(prediction), locomoStems(gold))
	}
	var offered [][]string
	for part := range strings.SplitSeq(prediction, ",") {
		offered = append(offered, locomoStems(part))
	}
	var scores []float64
	for part := range strings.SplitSeq(gold, ",") {
		best, wanted := 0.0, locomoStems(part)
		for _, o := range offered {
			best = max(best, overlap(o, wanted))
		}
		scores = append(scores, best)
	}
	return em, mean(scores)
}

// locomoLists reports whether a category's answers are lists, which are scored part by part.
func locomoLists(category string) bool { return category == "multi-hop" || category == "1" }

// locomoWords finds word boundaries as Python's regex package does, which
// unlike re lets a combining mark continue a word and "²" end one.
func locomoWords(s string) []string {
	return wordsWithout(s, func(r rune) bool {
		return unicode.In(r, unicode.L, unicode.M, unicode.Nd, unicode.Nl, unicode.Pc, unicode.Other_Alphabetic, unicode.Join_Control)
	}, "a", "an", "the", "and")
}

func locomoStems(s string) []string {
	stems := locomoWords(s)
	for i, w := range stems {
		stems[i] = stem(w)
	}
	return stems
}

func distinct(words []string) []string {
	slices.Sort(words)
	return slices.Compact(words)
}

// choosesOnly reports whether prediction names gold's option and no other.
func choosesOnly(prediction, gold string) bool {
	chosen := optionsNamed(prediction)
	return len(chosen) == 1 && slices.Equal(chosen, optionsNamed(gold))
}

// optionsNamed returns the letters from a to d that s has in parentheses or,
// if there are none, as words of their own.
func optionsNamed(s string) []string {
	s = lower(s)
	letters := []string{"a", "b", "c", "d"}
	enclosed := slices.DeleteFunc(slices.Clone(letters), func(l string) bool { return !strings.Contains(s, "("+l+")") })
	if len(enclosed) > 0 {
		return enclosed
	}
	bare := strings.FieldsFunc(s, func(r rune) bool { return !inWord(r) && r != '_' })
	return slices.DeleteFunc(letters, func(l string) bool { return !slices.Contains(bare, l) })
}
