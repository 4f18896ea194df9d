package tokenizer

import (
	"math"
	"regexp"
	"sort"
)

// marker matches spellings such as <think>, [THINK] and /nothink, which many
// tokenizers do not call special.
var marker = regexp.MustCompile(`(?s)[<\[◁⟨【].+[>\]▷⟩】]|^/\pL`)

// controls reports whether a token steers the model. The others, such as runs of
// spaces and a field's terms, are ordinary vocabulary, in data too.
func (a addedToken) controls() bool { return a.Special || marker.MatchString(a.Content) }

// A trie holds the spellings of added tokens. A nil trie holds none.
type trie struct {
	first    [256]*trieNode
	ordinary bool // some token does not control
}

type trieNode struct {
	id       int32 // of the token that ends here, or noID
	controls bool  // that token does
	ordinary bool  // some token that ends here or further on does not
	next     map[byte]*trieNode
}

const noID = -1

func (t *trie) with(spelling string, id int32, controls bool) *trie {
	if t == nil {
		t = new(trie)
	}
	if t.first[spelling[0]] == nil {
		t.first[spelling[0]] = &trieNode{id: noID}
	}
	node := t.first[spelling[0]]
	for _, b := range []byte(spelling[1:]) {
		if node.next == nil {
			node.next = map[byte]*trieNode{}
		}
		if node.next[b] == nil {
			node.next[b] = &trieNode{id: noID}
		}
		node.ordinary = node.ordinary || !controls
		node = node.next[b]
	}
	node.id, node.controls = id, controls
	node.ordinary, t.ordinary = node.ordinary || !controls, t.ordinary || !controls
	return t
}

func (t *Tokenizer) hasOrdinaryTokens() bool {
	return t.rawTokens != nil && t.rawTokens.ordinary || t.normalizedTokens != nil && t.normalizedTokens.ordinary
}

// A match is an added token at [start,end). Without one, id is noID and the
// empty range marks how far the text is known to hold none.
type match struct {
	start, end int
	id         int32
	controls   bool
}

// find returns the leftmost, then longest, token in n.text[from:], but no control
// token that overlaps a plain range; n.source starts at base among those ranges.
// If the text is open, it stops where more text could complete or lengthen a token.
func (t *trie) find(n *normalized, from int, plain [][2]int, base int, open bool) match {
	s := n.text
	for i := from; t != nil && i < len(s); i++ {
		node := t.first[s[i]]
		if node == nil {
			continue
		}
		start, _, _ := n.origin(i)
		limit := nextPlain(plain, base+start) - base
		m := match{start: i, end: i, id: noID}
		for j := i + 1; node != nil; j++ {
			_, end, _ := n.origin(j)
			if end > limit && !node.ordinary {
				break
			}
			if node.id != noID && (end <= limit || !node.controls) {
				m.end, m.id, m.controls = j, node.id, node.controls
			}
			if j == len(s) {
				if open && node.next != nil {
					return match{start: i, end: i, id: noID}
				}
				break
			}
			node = node.next[s[j]]
		}
		if m.id != noID {
			return m
		}
	}
	return match{start: len(s), end: len(s), id: noID}
}

// nextPlain returns the first offset from i on that is in a plain range.
func nextPlain(plain [][2]int, i int) int {
	k := sort.Search(len(plain), func(k int) bool { return plain[k][1] > i })
	for _, r := range plain[k:] {
		if r[0] < r[1] {
			return max(i, r[0])
		}
	}
	return math.MaxInt
}
