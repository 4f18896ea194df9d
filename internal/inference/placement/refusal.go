package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Refusal says why a request does not fit, and what would.
type Refusal struct {
	Model, Machine, Why string
	// Settings are the nearest that fit together, as key=value. There may be none.
	Settings []string
	// The rest would each fit alone with the settings unchanged. Any may be zero.
	Idle         []string // the only GPUs to use
	SmallerModel string
	GPUs         int
	GPUMemory    Bytes
}

func (r *Refusal) Error() string {
	var ways []string
	if len(r.Settings) > 0 {
		ways = append(ways, "with --set "+strings.Join(r.Settings, " --set "))
	}
	if len(r.Idle) > 0 {
		ways = append(ways, "with CUDA_VISIBLE_DEVICES="+strings.Join(r.Idle, ","))
	}
	if r.SmallerModel != "" {
		ways = append(ways, "with a smaller model such as "+r.SmallerModel)
	}
	if r.GPUs > 0 {
		ways = append(ways, fmt.Sprintf("on %d such GPUs", r.GPUs))
	}
	if r.GPUMemory > 0 {
		ways = append(ways, fmt.Sprintf("on GPUs with %d GB free", r.GPUMemory/GB))
	}
	advice := "Nothing near it fits; choose a smaller model"
	if len(ways) > 0 {
		advice = "It fits " + strings.Join(ways, ", or ")
	}
	return fmt.Sprintf("%s does not fit %s: %s. %s", r.Model, r.Machine, r.Why, advice)
}

// overfull returns the sum of the card that is fullest, if that is too much.
func (p *Plan) overfull() *misfit {
	var worst Uses
	var over Bytes
	var where string
	for _, c := range p.Cards {
		for i, uses := range []Uses{c.Sampling, c.Training} {
			if uses.Total()-c.Memory <= over {
				continue
			}
			worst, over, where = uses, uses.Total()-c.Memory, "GPU "+c.ID
			if c.Training != nil {
				where = []string{"while sampling, ", "while training, "}[i] + where
			}
		}
	}
	if worst == nil {
		return nil
	}
	return &misfit{fmt.Sprintf("%s needs %v and has %v, at a context of %d tokens", where, worst, worst.Total()-over, p.Context), over}
}

// String writes the sum out, from its largest term.
func (u Uses) String() string {
	var terms []string
	for _, use := range slices.SortedStableFunc(slices.Values(u), func(a, b Use) int { return cmp.Compare(b.Amount, a.Amount) }) {
		terms = append(terms, fmt.Sprintf("%v (%s)", use.Amount, use.By))
	}
	return fmt.Sprintf("%s = %v GB", strings.Join(terms, " + "), u.Total())
}

func (r *Request) fits() bool {
	_, miss := r.best()
	return miss == nil
}

func (r *Request) refuse(miss *misfit) *Refusal {
	refusal := &Refusal{Model: r.Policy.Name, Machine: describeGPUs(r.GPUs), Why: miss.why, Settings: r.nearestSettings()}
	if r.Policy.guessed != "" {
		refusal.Why += fmt.Sprintf(" (its type %s is counted as Llama; if that is wrong, start the servers yourself and name them with --policy)", r.Policy.guessed)
	}
	fitsOn := func(gpus []GPU) bool {
		other := *r
		other.GPUs = gpus
		return len(gpus) > 0 && other.fits()
	}
	idle := slices.DeleteFunc(slices.Clone(r.GPUs), func(g GPU) bool { return g.Used > g.Memory/10 })
	if fitsOn(idle) {
		for _, g := range idle {
			refusal.Idle = append(refusal.Idle, g.ID)
		}
	}
	for _, q := range qwen3[1:] {
		other := *r
		other.Policy = q.model()
		if other.Policy.Parameters < r.Policy.Parameters && other.fits() {
			refusal.SmallerModel = q.name
			break
		}
	}
	n, like := len(r.GPUs), slices.MinFunc(r.GPUs, func(a, b GPU) int { return int(a.Memory - b.Memory) })
	for more := n + 1; more <= 16 && refusal.GPUs == 0; more++ {
		if fitsOn(Alike(more, like.Memory)) {
			refusal.GPUs = more
		}
	}
	for _, size := range []Bytes{16, 24, 32, 40, 48, 80, 96, 141, 192, 288} {
		if refusal.GPUMemory == 0 && size*GB > like.Memory-like.Used && fitsOn(Alike(n, size*GB)) {
			refusal.GPUMemory = size * GB
		}
	}
	return refusal
}

// A change is something that the user could set.
type change struct {
	settings string // key=value, between spaces
	apply    func(*Request)
}

// changes returns those that alter r, from the most harmless to those that alter the experiment most.
func (r *Request) changes() (all []change) {
	add := func(applies bool, settings string, apply func(*Request)) {
		if applies {
			all = append(all, change{settings, apply})
		}
	}
	t, s, trains := r.Training, r.Settings, r.hasTrainer()
	add(trains && t.MicroBatchTokens > 0, "trainer.micro_batch_tokens=0", func(r *Request) { r.Training.MicroBatchTokens = 0 })
	add(s.MemoryShare > 0, "launch.memory_share=0", func(r *Request) { r.Settings.MemoryShare = 0 })
	add(s.Replicas > 0, "launch.replicas=0", func(r *Request) { r.Settings.Replicas = 0 })
	add(s.TensorParallel > 0, "launch.tensor_parallel=0", func(r *Request) { r.Settings.TensorParallel = 0 })
	add(trains && t.Processes > 0, "trainer.processes=0", func(r *Request) { r.Training.Processes = 0 })
	add(trains && t.KeepActivations, "trainer.gradient_checkpointing=true", func(r *Request) { r.Training.KeepActivations = false })
	colocate := "train.placement=colocated"
	if t.Staleness > 0 {
		colocate += " train.max_staleness=0"
	}
	add(trains && !t.Colocated, colocate, func(r *Request) { r.Training.Colocated, r.Training.Staleness = true, 0 })
	add(r.Context > 0, "policy.context_tokens=0", func(r *Request) { r.Context = 0 })
	add(trains && t.FP32, "trainer.precision=bf16", func(r *Request) { r.Training.FP32 = false })
	const rank = 32
	add(trains && (t.LoRARank == 0 || t.LoRARank > rank), fmt.Sprint("trainer.lora_rank=", rank), func(r *Request) { r.Training.LoRARank = rank })
	return all
}

// nearestSettings prefers any of the changes to shorter steps, and among the
// changes it makes the most drastic one as mild as it can.
func (r *Request) nearestSettings() []string {
	changes := r.changes()
	for part := 1; part <= 4; part *= 2 {
		short, lengths := *r, []string(nil)
		if n := max(r.Step.Completion/part, 512); n < r.Step.Completion {
			short.Step.Completion, lengths = n, append(lengths, fmt.Sprint("sampling.max_tokens=", n))
		}
		if n := max(r.Step.Chunk/part, 512); n < r.Step.Chunk {
			short.Step.Chunk, lengths = n, append(lengths, fmt.Sprint("env.chunk_tokens=", n))
		}
		for chosen := range 1 << len(changes) {
			other, settings := short, []string(nil)
			for i, c := range changes {
				if chosen>>i&1 == 1 {
					c.apply(&other)
					settings = append(settings, strings.Fields(c.settings)...)
				}
			}
			p, miss := other.best()
			if miss != nil {
				continue
			}
			if i := slices.Index(settings, "trainer.micro_batch_tokens=0"); i >= 0 {
				settings[i] = fmt.Sprint("trainer.micro_batch_tokens=", p.Trainer.MicroBatchTokens)
			}
			return append(settings, lengths...)
		}
	}
	return nil
}
