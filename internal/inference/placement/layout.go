package placement

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/platform/fault"
)

// A replica whose cache holds fewer contexts than this is spread over more GPUs, if there are some.
// That gains little, and costs speed and patches, unless its weights take more room than its cache.
const enoughContexts = 8

// Make plans a request. If it cannot fit, the error is a [*Refusal].
func Make(r Request) (Plan, error) {
	if err := r.check(); err != nil {
		return Plan{}, fault.Input(err)
	}
	if r.Policy.Name == "" {
		return r.embedderAlone()
	}
	p, misfit := r.best()
	if misfit != nil {
		return Plan{}, fault.Input(r.refuse(misfit))
	}
	p.Disk, p.Notes = r.Training.disk(&r.Policy), append(p.Notes, r.notes(&p)...)
	return p, nil
}

// check finds what no GPU could run.
func (r *Request) check() error {
	switch m := &r.Policy; {
	case len(r.GPUs) == 0:
		return errors.New("there is no GPU to plan for")
	case m.Name == "" && r.Embedder == nil:
		return errors.New("there is no model to plan for; name one with --model DIR|HUB-ID")
	case r.Training.On && m.quantized != "":
		return fmt.Errorf("%s is quantized with %s, and cannot be trained; start from its bf16 or fp32 weights", m.Name, m.quantized)
	case r.Kind == SGLang && strings.Contains(cmp.Or(r.ServedAs, m.Name), ":"):
		return fmt.Errorf("SGLang cannot serve a model named %s, as a colon marks an adapter; rename it", cmp.Or(r.ServedAs, m.Name))
	case r.Kind == VLLM && r.adapterRank() > slices.Max(vllmRanks):
		return fmt.Errorf("vLLM serves adapters up to rank %d, and this one has rank %d; lower trainer.lora_rank", slices.Max(vllmRanks), r.adapterRank())
	}
	return nil
}

func (r *Request) adapterRank() int { return max(r.AdapterRank, r.Training.LoRARank) }

func (r *Request) hasTrainer() bool { return r.Training.On && !r.Training.Elsewhere }

// context is the least that the servers may have. It does not depend on the
// machine, so a run that moves goes on with the same.
func (r *Request) context() int {
	const unit = 2048
	step := r.Step.Chunk + r.Step.RestOfPrompt + r.Step.Completion
	return min(cmp.Or(r.Context, (step+unit-1)/unit*unit), cmp.Or(r.Policy.positions, maxSize))
}

// A layout gives the first GPUs to the trainer, and those from firstServer on to replicas of equal size.
// The replicas leave out the last GPUs, as many as spared.
type layout struct{ trainers, firstServer, spared, tensorParallel int }

// divisions returns the ways to divide the GPUs between trainer and servers, best first.
func (r *Request) divisions() (all []layout) {
	n, t := len(r.GPUs), r.Training
	switch {
	case !r.hasTrainer():
		return []layout{{}}
	case t.Colocated || t.Processes >= n:
		return []layout{{trainers: cmp.Or(t.Processes, n)}}
	case t.Processes > 0:
		return []layout{{trainers: t.Processes, firstServer: t.Processes}}
	case n == 1:
		return []layout{{trainers: 1}}
	}
	// Sampling and training take about as long, so each gets half unless one needs more.
	half := n / 2
	if s := r.Settings; s.Replicas > 0 {
		half = max(half, n-s.Replicas*max(1, s.TensorParallel))
	}
	for k := 1; k < n; k++ {
		all = append(all, layout{trainers: k, firstServer: k})
	}
	distance := func(l layout) int { return max(2*(l.trainers-half)-1, 2*(half-l.trainers)) }
	slices.SortFunc(all, func(a, b layout) int { return distance(a) - distance(b) })
	return all
}

// best returns the first division that fits, with the smallest replicas whose
// caches are large enough. If there is none, it returns the nearest miss.
func (r *Request) best() (Plan, *misfit) {
	var nearest *misfit
	for _, l := range r.divisions() {
		var found *Plan
		for _, size := range r.replicaSizes(len(r.GPUs) - l.firstServer) {
			l.tensorParallel = size
			p, miss := r.placeAroundEmbedder(l)
			switch {
			case miss != nil && (nearest == nil || miss.over < nearest.over):
				nearest = miss
			case miss != nil:
			case p.Replicas[0].CacheTokens >= enoughContexts*r.context(), p.Replicas[0].Cache >= p.Replicas[0].Weights:
				return p, nil
			case found == nil || p.cacheTokens() > found.cacheTokens():
				found = &p
			}
		}
		if found != nil {
			return *found, nil
		}
	}
	return Plan{}, nearest
}

// placeAroundEmbedder keeps the replicas off the embedder's GPU, if that is the only one too full.
func (r *Request) placeAroundEmbedder(l layout) (Plan, *misfit) {
	p, miss := r.place(l)
	if miss == nil || miss.over == 0 || r.Embedder == nil {
		return p, miss
	}
	l.spared = 1
	p, still := r.place(l)
	if still != nil {
		return Plan{}, miss
	}
	p.Notes = append(p.Notes, "no replica fits beside the embedder on "+span(p.Embedder.GPUs))
	return p, nil
}

func (r *Request) replicaSizes(gpus int) []int {
	sizes := []int{max(1, r.Settings.TensorParallel)}
	for n := 2; r.Settings.TensorParallel == 0 && n <= gpus && r.Policy.splits(n); n *= 2 {
		sizes = append(sizes, n)
	}
	return sizes
}

func (p *Plan) cacheTokens() (total int) {
	for _, s := range p.Replicas {
		total += s.CacheTokens
	}
	return total
}

// A misfit is why a layout cannot be had.
type misfit struct {
	why string
	// over is by how much a card is too small. It is 0 if none is, and the most there is if the layout makes no sense.
	over Bytes
}

func impossible(format string, args ...any) *misfit {
	return &misfit{fmt.Sprintf(format, args...), math.MaxInt64}
}
