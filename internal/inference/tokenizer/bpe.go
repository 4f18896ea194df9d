package tokenizer

import (
	"math"
	"math/bits"
	"slices"
)

// bpe encodes one word: starting from its bytes, it joins the adjacent pair of
// lowest rank, leftmost first, until no pair is a merge.
type bpe struct {
	byteIDs [256]int32       // noID for a byte that the vocabulary lacks, which is dropped
	whole   map[string]int32 // with ignore_merges: words that are a token as they stand
	merges  mergeTable
	cache   wordCache
}

// encode appends the ids of the word s[:n]. The rest of s only lets the cache
// read whole machine words.
func (b *bpe) encode(dst []int32, s string, n int) []int32 {
	if n == 1 {
		if id := b.byteIDs[s[0]]; id != noID {
			dst = append(dst, id)
		}
		return dst
	}
	if n > maxCachedBytes {
		return b.merge(dst, s[:n])
	}
	k0, k1, k2 := wordKey(s, n)
	slot := b.cache.slot(k0, k1, k2)
	if out, ok := slot.load(dst, k0, k1, k2); ok {
		return out
	}
	out := b.merge(dst, s[:n])
	slot.store(out[len(dst):], k0, k1, k2)
	return out
}

func (b *bpe) merge(dst []int32, word string) []int32 {
	if id, ok := b.whole[word]; ok {
		return append(dst, id)
	}
	start := len(dst)
	for i := range len(word) {
		if id := b.byteIDs[word[i]]; id != noID {
			dst = append(dst, id)
		}
	}
	if len(dst)-start <= shortWord {
		return dst[:start+b.mergeShort(dst[start:])]
	}
	return dst[:start+b.mergeLong(dst[start:])]
}

// shortWord is the most bytes for which a quadratic search beats a heap. With
// the heap alone, prose takes about 1.5 times as long.
const shortWord = 64

// mergeShort merges ids in place and returns how many are left.
func (b *bpe) mergeShort(ids []int32) int {
	var pairs [shortWord]merge // pairs[i] joins ids[i] and ids[i+1]
	n := len(ids)
	for i := range n - 1 {
		pairs[i] = b.merges.get(ids[i], ids[i+1])
	}
	for n > 1 {
		at, best := 0, noMerge
		for i, m := range pairs[:n-1] {
			if m < best {
				at, best = i, m
			}
		}
		if best == noMerge {
			break
		}
		ids[at] = best.id()
		n--
		for i := at + 1; i < n; i++ {
			ids[i], pairs[i] = ids[i+1], pairs[i+1]
		}
		if at > 0 {
			pairs[at-1] = b.merges.get(ids[at-1], ids[at])
		}
		if at < n-1 {
			pairs[at] = b.merges.get(ids[at], ids[at+1])
		}
	}
	return n
}

// mergeLong is mergeShort in O(n log n).
func (b *bpe) mergeLong(ids []int32) int {
	type link struct{ prev, next int32 }
	n := int32(len(ids))
	links := make([]link, n)
	queue := make(minHeap, 0, n) // a merge's rank, then its position
	pairAt := func(i int32) merge {
		if i < 0 || ids[i] == noID || links[i].next == n {
			return noMerge
		}
		return b.merges.get(ids[i], ids[links[i].next])
	}
	offer := func(i int32) {
		if m := pairAt(i); m != noMerge {
			queue.push(m.rank()<<32 | uint64(i))
		}
	}
	for i := range n {
		links[i] = link{i - 1, i + 1}
		offer(i)
	}
	for len(queue) > 0 {
		top := queue.pop()
		i := int32(uint32(top))
		m := pairAt(i)
		if m.rank() != top>>32 {
			continue // one of the pair has since joined another
		}
		right := links[i].next
		ids[i], ids[right] = m.id(), noID
		links[i].next = links[right].next
		if links[i].next < n {
			links[links[i].next].prev = i
		}
		offer(links[i].prev)
		offer(i)
	}
	return len(slices.DeleteFunc(ids, func(id int32) bool { return id == noID }))
}

// minHeap spares container/heap's allocation for each item, which doubles the time of a long word.
type minHeap []uint64

func (h *minHeap) push(x uint64) {
	*h = append(*h, x)
	s, i := *h, len(*h)-1
	for ; i > 0 && s[(i-1)/2] > x; i = (i - 1) / 2 {
		s[i] = s[(i-1)/2]
	}
	s[i] = x
}

func (h *minHeap) pop() uint64 {
	s, last := *h, len(*h)-1
	top, x, i := s[0], s[last], 0
	for child := 1; child < last; child = 2*i + 1 {
		if child+1 < last && s[child+1] < s[child] {
			child++
		}
		if s[child] >= x {
			break
		}
		s[i], i = s[child], child
	}
	s[i], *h = x, s[:last]
	return top
}

// A merge is a rank in its high half and the resulting id in its low half, so
// that merges compare by rank.
type merge uint64

const noMerge merge = math.MaxUint64

func (m merge) rank() uint64 { return uint64(m >> 32) }
func (m merge) id() int32    { return int32(uint32(m)) }

// mergeTable maps pairs of ids to merges, by open addressing. With a Go map,
// prose takes about 1.4 times as long.
type mergeTable struct {
	slots []mergeSlot
	shift int
}

type mergeSlot struct {
	pair  uint64 // 0 if the slot is free
	merge merge
}

func newMergeTable(merges int) mergeTable {
	size := bits.Len(uint(2*merges + 1))
	return mergeTable{make([]mergeSlot, 1<<size), 64 - size}
}

func (t *mergeTable) find(left, right int32) (*mergeSlot, uint64) {
	pair := 1<<63 | uint64(left)<<32 | uint64(right)
	for i := pair * golden >> t.shift; ; i = (i + 1) & uint64(len(t.slots)-1) {
		if slot := &t.slots[i]; slot.pair == pair || slot.pair == 0 {
			return slot, pair
		}
	}
}

func (t *mergeTable) get(left, right int32) merge {
	if slot, _ := t.find(left, right); slot.pair != 0 {
		return slot.merge
	}
	return noMerge
}

func (t *mergeTable) set(left, right int32, rank int, id int32) {
	slot, pair := t.find(left, right)
	*slot = mergeSlot{pair, merge(rank)<<32 | merge(id)}
}
