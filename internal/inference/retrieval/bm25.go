package retrieval

import (
	"math"
	"slices"
	"strings"
	"unicode"

	"github.com/blevesearch/snowballstem"
	"github.com/blevesearch/snowballstem/english"
	"github.com/samber/lo"
	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// Lucene's parameters.
const (
	k1 = 1.2
	b  = 0.75
)

// BM25 is an inverted index, scored with an IDF that is never negative. The
// zero value is empty. Searches may run together; a change must run alone.
type BM25 struct {
	postings map[string]map[int]int // term → id → count
	texts    map[int]indexed
	total    int // of the lengths
}

type indexed struct {
	terms  []string // distinct
	length int
}

// Add indexes text under id, in place of any text that had it.
func (x *BM25) Add(id int, text string) {
	x.Remove(id)
	if x.texts == nil {
		x.postings, x.texts = map[string]map[int]int{}, map[int]indexed{}
	}
	terms := Terms(text)
	for term, count := range lo.CountValues(terms) {
		if x.postings[term] == nil {
			x.postings[term] = map[int]int{}
		}
		x.postings[term][id] = count
	}
	x.texts[id], x.total = indexed{lo.Uniq(terms), len(terms)}, x.total+len(terms)
}

// Remove leaves the index as if id had never been added.
func (x *BM25) Remove(id int) {
	for _, term := range x.texts[id].terms {
		delete(x.postings[term], id)
		if len(x.postings[term]) == 0 {
			delete(x.postings, term)
		}
	}
	x.total -= x.texts[id].length
	delete(x.texts, id)
}

// Search returns the best k of the texts that share a term with query, apart
// from the ids in skip.
func (x *BM25) Search(query string, k int, skip ...int) []Hit {
	scores := map[int]float64{}
	for _, term := range queryTerms(query) {
		idf := x.idf(term)
		for id, count := range x.postings[term] {
			scores[id] += x.weigh(idf, count, x.texts[id].length)
		}
	}
	return best(scores, k, skip...)
}

// queryTerms returns each term once, sorted, so that scores are added in one order.
func queryTerms(query string) []string {
	return slices.Compact(slices.Sorted(slices.Values(Terms(query))))
}

// Score is what Search would give a text of the index, for any text. One that
// is not in the index does not change the weight of a term.
func (x *BM25) Score(query, text string) (score float64) {
	if x.total == 0 {
		return 0
	}
	words := Terms(text)
	for _, term := range queryTerms(query) {
		score += x.weigh(x.idf(term), lo.Count(words, term), len(words))
	}
	return score
}

func (x *BM25) idf(term string) float64 {
	n, with := float64(len(x.texts)), float64(len(x.postings[term]))
	return math.Log(1 + (n-with+0.5)/(with+0.5))
}

func (x *BM25) weigh(idf float64, count, length int) float64 {
	relative := float64(length) * float64(len(x.texts)) / float64(x.total)
	return idf * float64(count) * (k1 + 1) / (float64(count) + k1*(1-b+b*relative))
}

// Unspaced reports whether r is of a script that is written without spaces.
func Unspaced(r rune) bool {
	return r > unicode.MaxASCII && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar)
}

// Terms returns the words of text, case-folded and stemmed as English. In
// scripts that are written without spaces, each character is a term.
func Terms(text string) []string {
	var spaced strings.Builder
	for _, r := range cases.Fold().String(norm.NFKC.String(text)) {
		switch {
		case Unspaced(r):
			spaced.WriteString(" " + string(r) + " ")
		case unicode.IsLetter(r) || unicode.IsNumber(r) || unicode.IsMark(r):
			spaced.WriteRune(r)
		default:
			spaced.WriteByte(' ')
		}
	}
	terms, stemmer := strings.Fields(spaced.String()), snowballstem.NewEnv("")
	for i, word := range terms {
		stemmer.SetCurrent(word)
		english.Stem(stemmer)
		terms[i] = strings.Clone(stemmer.Current()) // a term must not keep its whole text alive
	}
	return terms
}
