// Package workload is the simulated policy replicas and embedder that the
// benchmark runs clients against, and the record of what they were asked. Its
// figures come from the servers' side, so a client cannot flatter itself.
package workload

import (
	"hash/fnv"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/memroll/memroll/internal/rollout"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

const (
	// Seed and GroupSize are those that a client must run with.
	Seed, GroupSize = 42, 16
	// CacheTokens is about what Qwen3-8B in bf16 leaves for keys and values on a GPU of 80 GB.
	CacheTokens = 384_000

	embeddingSize = 1024
	mostSteps     = 80 // of a trajectory
)

// Options describe a [Cluster].
type Options struct {
	Replicas int
	Replies  Replies
	// Median is that of a completion's log-normal latency. An embedding call
	// takes EmbedLatency, whatever its size.
	Median, EmbedLatency time.Duration
	// Probe is the time of a client's one-token completion, and Lookup that of any
	// other request that is no completion, if it comes before the first step.
	Probe, Lookup time.Duration
	// Reload is the time for which loading weights stops a replica. With Drains,
	// it cannot keep the requests that are in flight meanwhile.
	Reload time.Duration
	Drains bool
	// Capacity and CacheTokens are each replica's; 0 is no limit and no cache.
	Capacity, CacheTokens int
	// Traced is the number of groups whose prompts and latencies are kept.
	Traced int
	// Prefill, if set, is called with each prompt of the read phase.
	Prefill func(simvllm.Call) `json:"-"`
}

// Tokens counts prompt tokens, and those of them that were not in the cache.
type Tokens struct{ Prompt, Prefilled int }

// Span is a stretch of time.
type Span struct{ From, To time.Time }

// Report is what a cluster saw of one client, without its start-up probes.
type Report struct {
	Steps        int
	PeakInFlight int
	Read, Answer Tokens
	// StepsByReplica shows the balance.
	StepsByReplica []int
	// Busy sums the time that completions held a slot. Working lists when any did.
	Busy    time.Duration
	Working []Span
	// Held has each completion's time in its slot, if the capacity is limited.
	// A reload that freezes it does not count, and splits its span.
	Held []Span
	// Groups has each traced group's time from its first request to its last reply.
	Groups []Span
	// Longest is the largest sum of latencies in a traced trajectory.
	Longest time.Duration
	// Prompts has the hash of each traced step's ids, by seed.
	Prompts map[int64]uint64

	EmbedCalls, EmbeddedTexts int
	// RoundTrips is the most embedding calls, one after another, that the texts of one reply took.
	RoundTrips int
}

// Cluster is policy replicas and an embedder.
type Cluster struct {
	Policy   []http.Handler
	Embedder http.Handler

	o          Options
	words      []string
	replicas   []*simvllm.Server
	trajectory map[int64]int // of each traced seed

	mu        sync.Mutex
	report    Report
	running   int
	latencies map[int]time.Duration // by trajectory
	held      [][]Span              // by replica
	began     map[int64]time.Time   // by the seed of a step that has a slot
	awaited   map[string]*trips     // by text not yet embedded
}

// trips counts the embedding calls for one reply's texts that did not overlap.
type trips struct {
	count int
	until time.Time
}

// New returns a cluster whose replies are made of words.
func New(tokenizer simvllm.Tokenizer, words []string, o Options) *Cluster {
	c := &Cluster{o: o, words: words, trajectory: map[int64]int{}, latencies: map[int]time.Duration{}, awaited: map[string]*trips{}}
	c.held, c.began = make([][]Span, max(o.Replicas, 1)), map[int64]time.Time{}
	c.report = Report{Prompts: map[int64]uint64{}, Groups: make([]Span, o.Traced), StepsByReplica: make([]int, max(o.Replicas, 1))}
	for n := range o.Traced * GroupSize {
		for step := range mostSteps {
			c.trajectory[rollout.Seed(Seed, n/GroupSize, n%GroupSize, step)] = n
		}
	}
	end := tokenizer.Encode(nil, "<|im_end|>", nil)[0]
	for i := range c.report.StepsByReplica {
		s := simvllm.New(simvllm.Options{
			Tokenizer: tokenizer, EOS: end, Capacity: o.Capacity, CacheTokens: o.CacheTokens, NoKeep: o.Drains,
			Policy:  func(call simvllm.Call) string { return c.finish(i, call) },
			Latency: func(call simvllm.Call) time.Duration { return c.begin(i, call) },
		})
		c.replicas, c.Policy = append(c.replicas, s), append(c.Policy, s)
	}
	c.Embedder = simvllm.New(simvllm.Options{Tokenizer: tokenizer, Embed: denseVector, Latency: c.embedding})
	return c
}

// isStep tells a step from a client's probes, which ask for one token.
func isStep(call simvllm.Call) bool { return call.Path == "/v1/completions" && call.MaxTokens > 1 }

// begin is called when a completion gets its slot.
func (c *Cluster) begin(replica int, call simvllm.Call) time.Duration {
	if !isStep(call) {
		return c.otherLatency(call.Path)
	}
	took, phase := latency(c.o.Median, call.Seed), &c.report.Read
	if answering(call.Prompt) {
		phase = &c.report.Answer
	} else if c.o.Prefill != nil {
		c.o.Prefill(call)
	}
	trajectory, traced := c.trajectory[call.Seed]
	hash := uint64(0)
	for i := 0; traced && i < len(call.PromptIDs); i++ {
		hash = (hash+uint64(call.PromptIDs[i])+1)*0x9e3779b97f4a7c15 ^ hash>>32
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	r := &c.report
	r.Steps++
	r.StepsByReplica[replica]++
	phase.Prompt += len(call.PromptIDs)
	phase.Prefilled += len(call.PromptIDs) - call.CachedTokens
	c.running++
	if c.running == 1 {
		r.Working = append(r.Working, Span{From: time.Now()})
	}
	if c.o.Capacity > 0 {
		c.began[call.Seed] = time.Now()
	}
	if traced {
		if g := &r.Groups[trajectory/GroupSize]; g.From.IsZero() {
			g.From = time.Now()
		}
		c.latencies[trajectory] += took
		r.Longest, r.Prompts[call.Seed] = max(r.Longest, c.latencies[trajectory]), hash
	}
	return took
}

func (c *Cluster) otherLatency(path string) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case path == "/v1/completions":
		return c.o.Probe
	case path == "/collective_rpc":
		return c.o.Reload
	case c.report.Steps == 0:
		return c.o.Lookup
	}
	return 0
}

// finish is called when a completion's latency is over.
func (c *Cluster) finish(replica int, call simvllm.Call) string {
	if !isStep(call) {
		return "ok"
	}
	r, t := c.o.Replies.write(c.words, call.Seed, answering(call.Prompt)), &trips{}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running--
	c.report.Working[len(c.report.Working)-1].To = time.Now()
	if trajectory, traced := c.trajectory[call.Seed]; traced {
		c.report.Groups[trajectory/GroupSize].To = time.Now()
	}
	if began, limited := c.began[call.Seed]; limited {
		c.held[replica] = append(c.held[replica], Span{began, time.Now()})
		delete(c.began, call.Seed)
	}
	for _, text := range r.embedded {
		c.awaited[text] = t
	}
	return r.text
}

func (c *Cluster) embedding(call simvllm.Call) time.Duration {
	if call.Path != "/v1/embeddings" {
		return 0
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	r, now := &c.report, time.Now()
	if r.Steps == 0 {
		return c.o.EmbedLatency
	}
	r.EmbedCalls++
	for text := range strings.SplitSeq(call.Prompt, "\n") {
		r.EmbeddedTexts++
		if t := c.awaited[text]; t != nil && now.After(t.until) {
			t.count, t.until = t.count+1, now.Add(c.o.EmbedLatency)
			r.RoundTrips = max(r.RoundTrips, t.count)
		}
		delete(c.awaited, text)
	}
	return c.o.EmbedLatency
}

// Report returns the record, once the client has ended.
func (c *Cluster) Report() Report {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.report
	for i, s := range c.replicas {
		stats := s.Stats()
		r.Held = append(r.Held, Without(c.held[i], stats.Freezes)...)
		r.Busy, r.PeakInFlight = r.Busy+stats.Busy, r.PeakInFlight+stats.PeakInFlight
	}
	return r
}

// Without returns what is left of spans outside the gaps, which are in order.
func Without(spans []Span, gaps [][2]time.Time) (left []Span) {
	for _, s := range spans {
		for _, gap := range gaps {
			if gap[0].Before(s.To) && gap[1].After(s.From) {
				if gap[0].After(s.From) {
					left = append(left, Span{s.From, gap[0]})
				}
				s.From = gap[1]
			}
		}
		if s.From.Before(s.To) {
			left = append(left, s)
		}
	}
	return left
}

// denseVector has no zeros and gives no ties, as a real embedder's.
func denseVector(text string) []float32 {
	h := fnv.New64a()
	h.Write([]byte(text))
	random, vector := rand.NewPCG(h.Sum64(), 3), make([]float32, embeddingSize)
	for i := 0; i < len(vector); i += 4 {
		for k, bits := 0, random.Uint64(); k < 4; k, bits = k+1, bits>>16 {
			vector[i+k] = (float32(int16(bits)) + 0.5) / (1 << 19)
		}
	}
	return vector
}
