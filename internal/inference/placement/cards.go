package placement

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/memroll/memroll/internal/platform/fault"
)

const (
	// mostMicroBatch holds a chunk and the long completions of 16 members, so their prefix is computed once.
	mostMicroBatch = 49152
	// embedderContext holds a chunk, or an entry as long as a default completion.
	embedderContext = 4096
)

// The uses of a card that are none of ours.
const keptFree, otherPrograms = "kept free", "other programs"

// place puts each process on its cards at its least, and then gives away what is left.
func (r *Request) place(l layout) (Plan, *misfit) {
	left, size := len(r.GPUs)-l.firstServer-l.spared, l.tensorParallel
	replicas := cmp.Or(r.Settings.Replicas, max(1, left/size))
	switch {
	case l.trainers > len(r.GPUs):
		return Plan{}, impossible("trainer.processes is %d, and each process needs a GPU of its own", l.trainers)
	case !r.Policy.splits(size):
		return Plan{}, impossible("launch.tensor_parallel is %d, which does not divide the model's %d heads and %d key heads", size, r.Policy.heads, r.Policy.kvHeads)
	case replicas*size > left:
		return Plan{}, impossible("the replicas need %d GPUs, and %d are left for them", replicas*size, left)
	}
	p := Plan{Kind: r.Kind, Model: r.Policy.Name, Parameters: r.Policy.Parameters, Context: r.context()}
	sleeps := r.Training.Colocated
	r.begin(&p, r.GPUs)
	servers := p.Cards[l.firstServer:][:replicas*size]
	for i := range servers {
		if sleeps {
			servers[i].Training = append(servers[i].Training, Use{"policy, asleep", r.Policy.asleep(r.Kind, servers[i].Memory, size)})
		}
	}
	if l.trainers > 0 {
		p.Trainer = r.trainer(p.Cards[:l.trainers], l.firstServer == 0 && !sleeps)
	}
	for cards := range slices.Chunk(servers, size) {
		p.Replicas = append(p.Replicas, r.replica(cards))
	}
	if miss := p.overfull(); miss != nil {
		return Plan{}, miss
	}
	if s := p.Replicas[0]; s.Share > r.Settings.MemoryShare && r.Settings.MemoryShare > 0 {
		return Plan{}, &misfit{fmt.Sprintf("launch.memory_share is %v, and a replica needs %v: %v GB for weights, %v for work and %v for the cache of one step",
			r.Settings.MemoryShare, s.Share, s.Weights, s.Work, s.Cache), 0}
	}
	r.lengthen(&p)
	miss := r.fitHost(&p)
	return p, miss
}

// begin gives a plan its cards, with the embedder on the last.
func (r *Request) begin(p *Plan, gpus []GPU) {
	for i, g := range gpus {
		c := Card{ID: g.ID, Memory: g.Memory}
		if g.Used >= GB/20 { // less is the driver's own
			c.always(Use{otherPrograms, g.Used}, r.Training.Colocated)
		}
		c.always(Use{keptFree, spare(g)}, r.Training.Colocated)
		if r.Embedder != nil && i == len(gpus)-1 {
			p.Embedder = r.embedder(g)
			c.always(Use{"embedder", cudaContext + Bytes(p.Embedder.Share*float64(g.Memory))}, r.Training.Colocated)
		}
		p.Cards = append(p.Cards, c)
	}
}

// embedderAlone takes the emptiest GPU, as the policy's servers may be on this machine.
func (r *Request) embedderAlone() (Plan, error) {
	emptiest := []GPU{slices.MaxFunc(r.GPUs, func(a, b GPU) int { return cmp.Compare(a.Memory-a.Used, b.Memory-b.Used) })}
	p := Plan{Kind: r.Kind, Model: r.Embedder.Name, Parameters: r.Embedder.Parameters, Context: embedderContext}
	r.begin(&p, emptiest)
	if miss := p.overfull(); miss != nil {
		return Plan{}, fault.Inputf("%s does not fit: %s; make room, or name its server with --embedder URL", p.Model, miss.why)
	}
	p.HostMemory = r.hostMemory(&p)
	return p, nil
}

func (c *Card) always(u Use, twoPhases bool) {
	c.Sampling = append(c.Sampling, u)
	if twoPhases {
		c.Training = append(c.Training, u)
	}
}

func ids(cards []Card) (all []string) {
	for _, c := range cards {
		all = append(all, c.ID)
	}
	return all
}

// shareUp returns the share of a card that holds at least amount, in the thousandths that a command line gets.
func shareUp(amount, card Bytes) float64 { return math.Ceil(1000*float64(amount)/float64(card)) / 1000 }

func (r *Request) embedder(g GPU) *Server {
	m := r.Embedder
	s := &Server{Model: m.Name, GPUs: []string{g.ID}, kind: r.Kind, needs: needs{embed: true}, CacheTokens: 2 * embedderContext}
	if m.positions > embedderContext {
		s.Context = embedderContext
	}
	s.Weights, s.Work, s.Cache = m.served(), m.work(r.Kind, g.Memory, false), Bytes(s.CacheTokens)*m.tokenBytes(1)
	s.Share = shareUp(s.Weights+s.Work+s.Cache, g.Memory)
	return s
}

// trainer takes the largest micro-batch that fits, unless awake replicas need the room.
func (r *Request) trainer(cards []Card, besideReplicas bool) *Trainer {
	t, m, n := r.Training, &r.Policy, len(cards)
	phase := func(c *Card) *Uses {
		if t.Colocated {
			return &c.Training
		}
		return &c.Sampling
	}
	room := Bytes(math.MaxInt64)
	for i := range cards {
		c := &cards[i]
		c.always(Use{"trainer: CUDA", overhead(n)}, t.Colocated)
		*phase(c) = append(*phase(c), Use{"trainer: weights and optimizer", t.state(m, n)})
		room = min(room, c.Memory-phase(c).Total())
	}
	tokens := cmp.Or(t.MicroBatchTokens, r.context())
	for more := mostMicroBatch; t.MicroBatchTokens == 0 && !besideReplicas && more > tokens; more -= 1024 {
		if t.activations(m, more, r.context()) <= room*9/10 { // a little speed is not worth a run's death
			tokens = more
		}
	}
	for i := range cards {
		// A row is never split, so the longest is a micro-batch whatever the setting.
		*phase(&cards[i]) = append(*phase(&cards[i]), Use{"trainer: activations", t.activations(m, max(tokens, r.context()), r.context())})
	}
	return &Trainer{GPUs: ids(cards), MicroBatchTokens: tokens}
}

// replica gives its cache what the fullest of its cards has left, and at least the room for one step.
func (r *Request) replica(cards []Card) Server {
	m, t, n := &r.Policy, r.Training, len(cards)
	full := t.On && t.LoRARank == 0
	s := Server{Model: m.Name, GPUs: ids(cards), Context: r.context(), kind: r.Kind, needs: needs{
		reload: r.Reload || full, patches: full && r.Kind == VLLM && n == 1, sleep: t.Colocated, bf16: t.On && !t.FP32,
		adapterRank: r.adapterRank(), servedAs: r.ServedAs,
	}}
	if r.Kind == VLLM {
		s.needs.adapterRank = vllmRank(s.needs.adapterRank)
	}
	// One share holds for all of its cards, so they count as the smallest.
	smallest, most := cards[0].Memory, 1.0
	for _, c := range cards {
		smallest = min(smallest, c.Memory)
		most = min(most, math.Floor(1000*float64(c.Memory-c.Sampling.Total()-overhead(n))/float64(c.Memory))/1000)
	}
	// SGLang keeps a slot for the base model too.
	s.Weights = m.served()/Bytes(n) + Bytes(2*(1+adapterSlots)*int64(min(s.needs.adapterRank, 1<<16))*m.adapter)
	s.Work = m.work(r.Kind, smallest, true)
	least := shareUp(s.Weights+s.Work+Bytes(s.Context)*m.tokenBytes(n), smallest)
	s.Share = max(least, cmp.Or(r.Settings.MemoryShare, most))
	s.Cache = Bytes(s.Share*float64(smallest)) - s.Weights - s.Work
	s.CacheTokens = int(min(s.Cache/m.tokenBytes(n), math.MaxInt32))
	for i := range cards {
		c := &cards[i]
		c.Sampling = append(c.Sampling, Use{"policy: weights", s.Weights}, Use{"policy: CUDA and work", overhead(n) + s.Work},
			Use{"policy: cache", Bytes(s.Share*float64(c.Memory)) - s.Weights - s.Work})
	}
	return s
}

// lengthen gives a command that does not train the longest context that the
// caches safely hold, as some memory systems have longer prompts than a step's.
// Saved answers are reused only under the same context, so it is the model's or
// a power of two, and does not follow each change in a card's free memory.
func (r *Request) lengthen(p *Plan) {
	if r.Training.On || r.Context > 0 {
		return
	}
	longest := r.Policy.positions
	for _, s := range p.Replicas {
		if s.CacheTokens/2 < longest {
			longest = 1 << bits.Len(uint(s.CacheTokens)) / 4
		}
	}
	p.Context = max(p.Context, longest)
	for i := range p.Replicas {
		p.Replicas[i].Context = p.Context
	}
}
