package simvllm

import (
	"hash/maphash"
	"slices"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const blockTokens = 16

// A prefixCache holds whole blocks of tokens, each keyed by all that precedes
// it, as vLLM's does. A nil one holds nothing.
type prefixCache struct {
	seed   maphash.Seed
	mu     sync.Mutex
	blocks *simplelru.LRU[uint64, struct{}]
}

func newPrefixCache(tokens int) *prefixCache {
	blocks, err := simplelru.NewLRU[uint64, struct{}](tokens/blockTokens, nil)
	if err != nil { // too small for one block
		return nil
	}
	return &prefixCache{seed: maphash.MakeSeed(), blocks: blocks}
}

// prefill returns how many of the prompt's tokens were cached, and caches the rest.
func (p *prefixCache) prefill(c Call) int {
	if p == nil {
		return 0
	}
	type link struct {
		before uint64
		ids    [blockTokens]int32
	}
	key := maphash.Comparable(p.seed, [2]string{c.Model, c.CacheSalt})
	keys := make([]uint64, len(c.PromptIDs)/blockTokens)
	for i := range keys {
		key = maphash.Comparable(p.seed, link{key, [blockTokens]int32(c.PromptIDs[i*blockTokens:])})
		keys[i] = key
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	hits := 0
	// The last token is always computed, for its logits.
	for hits < (len(c.PromptIDs)-1)/blockTokens && p.blocks.Contains(keys[hits]) {
		hits++
	}
	for _, key := range slices.Backward(keys) { // so that a prompt's tail is evicted first
		p.blocks.Add(key, struct{}{})
	}
	return hits * blockTokens
}

func (p *prefixCache) empty() {
	if p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.blocks.Purge()
	}
}
