package replicas

import (
	"cmp"

	"github.com/memroll/memroll/internal/inference/llm"
)

// Cache counts prompt tokens, and those of them that a server found in its prefix cache.
type Cache struct{ Prompt, Cached int64 }

// Plus returns the sum of two counts.
func (c Cache) Plus(d Cache) Cache { return Cache{c.Prompt + d.Prompt, c.Cached + d.Cached} }

// Since returns what was counted after an earlier reading.
func (c Cache) Since(earlier Cache) Cache {
	return Cache{max(c.Prompt-earlier.Prompt, 0), max(c.Cached-earlier.Cached, 0)}
}

// HitRate returns the share that was cached. It is unknown if no server said.
func (c Cache) HitRate() (rate float64, known bool) {
	return float64(c.Cached) / float64(max(c.Prompt, 1)), c.Prompt > 0
}

// cacheOf counts one reply, unless its server does not report its cache.
func cacheOf(req *llm.Request, reply *llm.Reply) Cache {
	if reply.CachedTokens == nil {
		return Cache{}
	}
	prompt := cmp.Or(len(req.PromptIDs), reply.PromptTokens)
	return Cache{int64(prompt), int64(min(max(*reply.CachedTokens, 0), prompt))}
}
