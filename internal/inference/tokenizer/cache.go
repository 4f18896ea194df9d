package tokenizer

import (
	"math/bits"
	"sync/atomic"
)

// A wordCache remembers the ids of recent words, in a fixed amount of memory
// and without locks or allocation. A word has one slot, and evicts what is there.
// Without it, prose takes 2 to 3 times as long.
//
// Invariant: a slot's version is odd while one writer changes it. A reader that
// sees one even version before and after its reads has seen a whole entry;
// any other reader misses.
type wordCache struct {
	slots []cacheSlot
	shift int
}

// A cacheSlot fills one line of the processor's cache.
type cacheSlot struct {
	version atomic.Uint64
	key     [3]atomic.Uint64
	ids     [maxCachedIDs]atomic.Int32 // ended by noID if there are fewer
}

const (
	maxCachedBytes = 23 // a key's last byte is the word's length
	maxCachedIDs   = 8
	maxCacheBits   = 17 // 8 MiB

	golden = 0x9e3779b97f4a7c15 // 2^64 divided by the golden ratio, which spreads keys well
)

func newWordCache(vocabulary int) wordCache {
	size := min(maxCacheBits, bits.Len(uint(vocabulary))+2)
	return wordCache{make([]cacheSlot, 1<<size), 64 - size}
}

// wordKey packs s[:n], of 1 to maxCachedBytes bytes, with its length.
func wordKey(s string, n int) (k0, k1, k2 uint64) {
	if len(s) > maxCachedBytes {
		k0, k1, k2 = load64(s), load64(s[8:]), load64(s[16:])
	} else {
		var b [maxCachedBytes + 1]byte
		copy(b[:], s)
		k0, k1, k2 = load64(b[:]), load64(b[8:]), load64(b[16:])
	}
	mask := &keyMasks[n]
	return k0 & mask[0], k1 & mask[1], k2&mask[2] | uint64(n)<<56
}

var keyMasks = func() (masks [maxCachedBytes + 1][3]uint64) {
	for n := range masks {
		for i := range n {
			masks[n][i/8] |= 0xff << (i % 8 * 8)
		}
	}
	return masks
}()

// load64 reads eight bytes, little-endian; it compiles to one load.
func load64[T string | []byte](s T) uint64 {
	_ = s[7]
	return uint64(s[0]) | uint64(s[1])<<8 | uint64(s[2])<<16 | uint64(s[3])<<24 |
		uint64(s[4])<<32 | uint64(s[5])<<40 | uint64(s[6])<<48 | uint64(s[7])<<56
}

func (c *wordCache) slot(k0, k1, k2 uint64) *cacheSlot {
	h := k0*golden ^ bits.RotateLeft64(k1*golden, 21) ^ bits.RotateLeft64(k2*golden, 42)
	return &c.slots[(h^h>>32)*golden>>c.shift]
}

// load appends the slot's ids to dst. Only its second result counts on a miss.
func (s *cacheSlot) load(dst []int32, k0, k1, k2 uint64) ([]int32, bool) {
	version := s.version.Load()
	if version%2 != 0 || s.key[0].Load() != k0 || s.key[1].Load() != k1 || s.key[2].Load() != k2 {
		return nil, false
	}
	for i := range s.ids {
		id := s.ids[i].Load()
		if id == noID {
			break
		}
		dst = append(dst, id)
	}
	return dst, s.version.Load() == version
}

func (s *cacheSlot) store(ids []int32, k0, k1, k2 uint64) {
	version := s.version.Load()
	if len(ids) > maxCachedIDs || version%2 != 0 || !s.version.CompareAndSwap(version, version+1) {
		return
	}
	s.key[0].Store(k0)
	s.key[1].Store(k1)
	s.key[2].Store(k2)
	for i, id := range ids {
		s.ids[i].Store(id)
	}
	if len(ids) < maxCachedIDs {
		s.ids[len(ids)].Store(noID)
	}
	s.version.Store(version + 2)
}
