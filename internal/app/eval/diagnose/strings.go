package diagnose

import (
	"context"
	"maps"
	"math"
	"slices"

	"github.com/memroll/memroll/task"
)

// Corpus traces a note back to the documents of one task, by the rare words
// that they share. It is safe for concurrent use.
type Corpus struct {
	task    task.Task
	phrases []string
	holders map[string][]int // the documents that have each word
}

// NewCorpus indexes a task's documents.
func NewCorpus(t task.Task) *Corpus {
	c := &Corpus{task: t, holders: map[string][]int{}}
	for i, d := range t.Documents {
		c.phrases = append(c.phrases, phrase(d.Title+"\n"+d.Text))
		for _, word := range content(d.Speaker + "\n" + d.Title + "\n" + d.Text) {
			c.holders[word] = append(c.holders[word], i)
		}
	}
	return c
}

// ByStrings returns the string heuristic's test for q. Texts are enough if
//
//   - one spells a gold answer, in a sentence that is nearer to an evidence
//     document than to any other document that spells it too; and
//   - each evidence document that does not spell the answer, such as a first
//     hop, is the nearest document to a sentence.
//
// The first is waived if the evidence does not spell the answer at all, as for
// a yes, a no or a sum. A paraphrase that shares no words is missed.
func (c *Corpus) ByStrings(q task.Question) Test {
	golds := NewGolds(q.Answers)
	var spellers, sources, hops []int
	for i, p := range c.phrases {
		if golds.in(p) {
			spellers = append(spellers, i)
		}
	}
	for _, i := range Evidence(c.task, q) {
		if slices.Contains(spellers, i) {
			sources = append(sources, i)
		} else {
			hops = append(hops, i)
		}
	}
	labelled := len(sources)+len(hops) > 0
	statesAnswer := func(text string) bool {
		if !golds.SpeltBy(text) {
			return false
		}
		parts := slices.DeleteFunc(sentences(text), func(s string) bool { return !golds.SpeltBy(s) })
		if len(parts) == 0 { // the answer itself has a full stop
			parts = []string{text}
		}
		return !labelled || slices.ContainsFunc(parts, func(s string) bool {
			return slices.ContainsFunc(nearest(c.scores(content(s)), spellers), func(i int) bool { return slices.Contains(sources, i) })
		})
	}
	return func(_ context.Context, texts []string) (bool, error) {
		if (len(sources) > 0 || !labelled) && !slices.ContainsFunc(texts, statesAnswer) {
			return false, nil
		}
		return c.cover(texts, hops), nil
	}
}

// cover reports whether each wanted document is behind some sentence of texts.
// The words that a sentence's nearest document does not have are traced again,
// as one sentence may join two facts.
func (c *Corpus) cover(texts []string, wanted []int) bool {
	missing := slices.Clone(wanted)
	for _, text := range texts {
		if len(missing) == 0 {
			break
		}
		for _, s := range sentences(text) {
			for left := content(s); len(left) > 1; {
				best := nearest(c.scores(left), nil)
				if len(best) == 0 {
					break
				}
				rest := slices.DeleteFunc(slices.Clone(left), func(word string) bool { return slices.Contains(c.holders[word], best[0]) })
				if len(left)-len(rest) > 1 {
					missing = slices.DeleteFunc(missing, func(i int) bool { return slices.Contains(best, i) })
				}
				left = rest
			}
		}
	}
	return len(missing) == 0
}

// scores weighs the words that each document has by their rarity.
func (c *Corpus) scores(words []string) map[int]float64 {
	scores := map[int]float64{}
	for _, word := range words {
		holders := c.holders[word]
		weight := math.Log(1 + float64(len(c.phrases))/float64(len(holders)))
		for _, i := range holders {
			scores[i] += weight
		}
	}
	return scores
}

// nearest returns the documents with the top score, ascending. Unless among is
// nil, it chooses only from those.
func nearest(scores map[int]float64, among []int) []int {
	best := slices.Clone(among)
	if among == nil {
		best = slices.Sorted(maps.Keys(scores))
	}
	top := 0.0
	for _, i := range best {
		top = max(top, scores[i])
	}
	return slices.DeleteFunc(best, func(i int) bool { return scores[i] < top-1e-9 })
}
