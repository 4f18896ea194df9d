package reward

import (
	"slices"
	"strings"
	"unicode"

	"github.com/memroll/memroll/task"
)

// Withdrawn finds a task's withdrawn values in texts. It is the one definition
// of "kept" and "said", for the evaluation and for the reward term.
//
// A value is found as whole words, normalised as for [MetricContains]. Unlike
// there, "not Lima" has Lima, and so have "city=Lima" and "Lima-based".
type Withdrawn struct{ root *phrase }

// A phrase is a node in the tree of all spellings, a word at a time, so that a
// text is read once however many values there are.
type phrase struct {
	next map[string]*phrase
	// spells has the withdrawals of which this is a whole spelling.
	spells []int
}

// NewWithdrawn prepares to find the values of withdrawals.
func NewWithdrawn(withdrawals []task.Withdrawal) Withdrawn {
	root := &phrase{}
	for i, w := range withdrawals {
		for _, value := range w.Values {
			for _, words := range partings(value) {
				root.add(without(words, articlesBeside(value)), i)
			}
		}
	}
	return Withdrawn{root}
}

func (p *phrase) add(words []string, withdrawal int) {
	for _, word := range words {
		if p.next == nil {
			p.next = map[string]*phrase{}
		}
		if p.next[word] == nil {
			p.next[word] = &phrase{}
		}
		p = p.next[word]
	}
	if n := len(p.spells); n == 0 || p.spells[n-1] != withdrawal {
		p.spells = append(p.spells, withdrawal)
	}
}

// In returns the positions, ascending, of the withdrawals that any of the texts spells.
func (w Withdrawn) In(texts ...string) []int {
	if w.root.next == nil {
		return nil
	}
	reached := map[*phrase]bool{}
	for _, text := range texts {
		for _, words := range partings(text) {
			w.walk(without(words, []string{"an", "the"}), reached)
			w.walk(without(words, []string{"a", "an", "the"}), reached)
		}
	}
	var found []int
	for p := range reached {
		found = append(found, p.spells...)
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func (w Withdrawn) walk(words []string, reached map[*phrase]bool) {
	for start := range words {
		p := w.root
		for _, word := range words[start:] {
			p = p.next[word]
			if p == nil {
				break
			}
			reached[p] = true
		}
	}
}

// partings returns the words of text twice, as a mark may or may not stand for a space.
func partings(text string) [2][]string {
	written := []rune(possessive.ReplaceAllString(text, ""))
	parted := slices.Clone(written)
	for i, r := range written {
		inNumber := i > 0 && i+1 < len(written) && unicode.IsDigit(written[i-1]) && unicode.IsDigit(written[i+1])
		if unicode.In(r, unicode.P, unicode.S) && !inNumber && !strings.ContainsRune("'’", r) {
			parted[i] = ' '
		}
	}
	return [2][]string{tokens(text, false), tokens(string(parted), false)}
}
