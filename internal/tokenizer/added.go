package tokenizer

import (
	"math"
	"sort"
)

// A trie holds the spellings of added tokens. A nil trie holds none.
type trie struct {
	first [256]*trieNode
}

type trieNode struct {
	id   int32 // of the token that ends here, or noID
	next map[byte]*trieNode
}

const noID = -1

func (t *trie) with(spelling string, id int32) *trie {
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
		node = node.next[b]
	}
	node.id = id
	return t
}

// A match is an added token at [start,end). Without one, id is noID and the
// empty range marks how far the text is known to hold none.
type match struct {
	start, end int
	id         int32
}

// find returns the leftmost, then longest, token in n.text[from:] that overlaps
// no plain range; n.source starts at base among those ranges. If the text is
// open, it stops where more text could complete or lengthen a token.
func (t *trie) find(n *normalized, from int, plain [][2]int, base int, open bool) match {
	s := n.text
	for i := from; t != nil && i < len(s); i++ {
		node := t.first[s[i]]
		if node == nil {
			continue
		}
		start, _, _ := n.origin(i)
		limit := nextPlain(plain, base+start) - base
		m := match{i, i, noID}
		for j := i + 1; node != nil; j++ {
			if _, end, _ := n.origin(j); end > limit {
				break
			}
			if node.id != noID {
				m.end, m.id = j, node.id
			}
			if j == len(s) {
				if open && node.next != nil {
					return match{i, i, noID}
				}
				break
			}
			node = node.next[s[j]]
		}
		if m.id != noID {
			return m
		}
	}
	return match{len(s), len(s), noID}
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
