package placement

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/platform/fault"
)

func qwen(size string) Model {
	m, _ := Known("Qwen/Qwen3-" + size)
	return m
}

// paper is the request of the preset atommem.
func paper(size string, gpus int, memory Bytes, changes ...func(*Request)) Request {
	r := Request{
		Kind: VLLM, GPUs: Alike(gpus, memory*GB), Policy: qwen(size), Embedder: new(qwen("Embedding-0.6B")),
		Step: Step{Chunk: 4096, RestOfPrompt: 6448, Completion: 4096}, Training: Training{On: true, Colocated: true, Checkpoints: 5},
	}
	for _, change := range changes {
		change(&r)
	}
	return r
}

func lora(r *Request)     { r.Training.LoRARank = 32 }
func separate(r *Request) { r.Training.Colocated, r.Training.Staleness = false, 1 }
func sampling(r *Request) { r.Training = Training{} }
func sglang(r *Request)   { r.Kind = SGLang }

// set gives r the settings of a [Refusal].
func set(settings ...string) func(*Request) {
	return func(r *Request) {
		t := &r.Training
		numbers := map[string]*int{
			"trainer.micro_batch_tokens": &t.MicroBatchTokens, "trainer.processes": &t.Processes, "trainer.lora_rank": &t.LoRARank,
			"train.max_staleness": &t.Staleness, "launch.replicas": &r.Settings.Replicas, "launch.tensor_parallel": &r.Settings.TensorParallel,
			"policy.context_tokens": &r.Context, "sampling.max_tokens": &r.Step.Completion, "env.chunk_tokens": &r.Step.Chunk,
		}
		for _, setting := range settings {
			switch key, value, _ := strings.Cut(setting, "="); key {
			case "launch.memory_share":
				r.Settings.MemoryShare, _ = strconv.ParseFloat(value, 64)
			case "trainer.gradient_checkpointing":
				t.KeepActivations = value == "false"
			case "trainer.precision":
				t.FP32 = value == "fp32"
			case "train.placement":
				t.Colocated = value == "colocated"
			default:
				*numbers[key], _ = strconv.Atoi(value)
			}
		}
	}
}

func mustMake(t *testing.T, r Request) Plan {
	t.Helper()
	p, err := Make(r)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// sketch gives the GPUs of each replica, and then of the trainer.
func sketch(p Plan) (s string) {
	for _, r := range p.Replicas {
		s += strings.Join(r.GPUs, "") + " "
	}
	if p.Trainer != nil {
		s += "| " + strings.Join(p.Trainer.GPUs, "")
	}
	return strings.TrimSpace(s)
}

func TestWhatGoesWhere(t *testing.T) {
	for name, c := range map[string]struct {
		r    Request
		want string
	}{
		"the paper's run":             {paper("8B", 8, 80), "0 1 2 3 4 5 6 7 | 01234567"},
		"on an odd number of GPUs":    {paper("8B", 5, 80), "0 1 2 3 4 | 01234"},
		"on one card":                 {paper("8B", 1, 80, lora), "0 | 0"},
		"on a small card":             {paper("1.7B", 1, 24, lora), "0 | 0"},
		"on a small card with SGLang": {paper("1.7B", 1, 24, lora, sglang), "0 | 0"},
		"half for each":               {paper("8B", 8, 80, separate), "4 5 6 7 | 0123"},
		"the trainer needs more":      {paper("14B", 8, 80, separate), "6 7 | 012345"},
		"the replicas need more":      {paper("8B", 6, 80, separate, lora, set("launch.tensor_parallel=4")), "2345 | 01"},
		"both awake on one card":      {paper("0.6B", 1, 80, separate), "0 | 0"},
		"the user's numbers":          {paper("8B", 8, 80, separate, set("trainer.processes=5", "launch.replicas=1", "launch.tensor_parallel=2")), "56 | 01234"},
		"a trainer elsewhere":         {paper("8B", 2, 80, separate, func(r *Request) { r.Training.Elsewhere = true }), "0 1"},
		"one card is too small":       {paper("32B", 4, 48, sampling), "0123"},
		"one card has little cache":   {paper("32B", 4, 80, sampling), "01 23"},
		"small weights are not split": {paper("0.6B", 4, 16, lora), "0 1 2 3 | 0123"},
		"the embedder's card is full": {paper("8B", 3, 80), "0 1 | 012"},
	} {
		if p, err := Make(c.r); err != nil || sketch(p) != c.want {
			t.Errorf("%s: %s, %v; want %s", name, sketch(p), err, c.want)
		}
	}
}

func TestTheContext(t *testing.T) {
	short := func(r *Request) { r.Policy.positions = 8192 }
	for name, c := range map[string]struct {
		r    Request
		want int
	}{
		"holds a step":                  {paper("8B", 8, 80), 16384},
		"is alike on another machine":   {paper("8B", 4, 141), 16384},
		"is the user's":                 {paper("8B", 8, 80, set("policy.context_tokens=20000")), 20000},
		"is at most the model's":        {paper("8B", 8, 80, short, set("policy.context_tokens=20000")), 8192},
		"is the model's for evaluation": {paper("8B", 1, 80, sampling), 40960},
	} {
		if p := mustMake(t, c.r); p.Context != c.want || p.Replicas[0].Context != c.want {
			t.Errorf("%s: %d, want %d", name, p.Context, c.want)
		}
	}
}

func TestAnEvaluationsContextDoesNotFollowACardsFreeMemory(t *testing.T) {
	for used := range Bytes(3) {
		if p := mustMake(t, paper("8B", 1, 40, sampling, func(r *Request) { r.GPUs[0].Used = 3*GB + used*GB/2 })); p.Context != 32768 {
			t.Errorf("a context of %d with %d in the cache", p.Context, p.cacheTokens())
		}
	}
}

func host(memory Bytes) func(*Request) { return func(r *Request) { r.HostMemory = memory * GB } }

func TestAHostThatIsShortOfMemoryGoesWithoutPatches(t *testing.T) {
	for memory, want := range map[Bytes]bool{0: true, 512: true, 320: false} {
		p := mustMake(t, paper("8B", 8, 80, host(memory)))
		patches := slices.ContainsFunc(p.Replicas, func(s Server) bool { return strings.Contains(fmt.Sprint(s.Flags(1)), "sparse_disk") })
		if patches != want || memory > 0 && p.HostMemory > memory*GB {
			t.Errorf("on %d GB: patches %v, and a sum of %v", memory, patches, p.HostMemory)
		}
	}
}

// Left alone, SGLang 1.0.1 keeps at least this many MiB beside its weights and cache.
func TestSGLangHasTheRoomForWorkThatItWouldLeaveItself(t *testing.T) {
	for card, want := range map[Bytes]Bytes{16: 3728, 24: 7040, 80: 13440} {
		if s := mustMake(t, paper("0.6B", 1, card, sampling, sglang)).Replicas[0]; s.Work < want*MiB {
			t.Errorf("%v GB on a card of %d", s.Work, card)
		}
	}
}

func TestARefusalHasTheSumsAndTheNearestSetting(t *testing.T) {
	busy := func(r *Request) { r.GPUs[1].Used = 70 * GB }
	for _, c := range []struct {
		r    Request
		want []string
	}{
		{paper("8B", 1, 80), []string{"does not fit 1 GPU of 80 GB: while training, GPU 0 needs", " (trainer: weights and optimizer) + ", "and has 80.0", "with --set trainer.lora_rank=32, or", "on 3 such GPUs"}},
		{paper("8B", 1, 24, lora), []string{"such as Qwen/Qwen3-1.7B", "on GPUs with 48 GB free"}},
		{paper("8B", 8, 80, set("trainer.micro_batch_tokens=200000")), []string{"with --set trainer.micro_batch_tokens=4"}},
		{paper("8B", 4, 80, set("trainer.processes=8")), []string{"trainer.processes is 8", "with --set trainer.processes=0,"}},
		{paper("8B", 8, 80, set("launch.tensor_parallel=3")), []string{"does not divide the model's 32 heads", "with --set launch.tensor_parallel=0"}},
		{paper("8B", 1, 80, lora, set("launch.memory_share=0.1")), []string{"launch.memory_share is 0.1, and a replica needs 0.", "with --set launch.memory_share=0"}},
		{paper("8B", 1, 56, lora, separate), []string{"with --set train.placement=colocated --set train.max_staleness=0,"}},
		{paper("4B", 1, 28, lora), []string{"with --set sampling.max_tokens="}},
		{paper("8B", 4, 80, host(100)), []string{"the host needs at least 98.3 (the trainer's weights and optimizer) + 16.4 (a checkpoint) = 114.7 GB and has 100.0", "trainer.lora_rank=32"}},
		{paper("8B", 1, 80, func(r *Request) { r.Policy.guessed = "novel" }), []string{"its type novel is counted as Llama", "--policy"}},
		{paper("8B", 8, 80, busy), []string{"70.0 (other programs)", "with CUDA_VISIBLE_DEVICES=0,2,3,4,5,6,7,"}},
		{paper("8B", 8, 80, func(r *Request) { r.Policy.quantized = "awq" }), []string{"quantized with awq"}},
		{paper("8B", 8, 80, sglang, func(r *Request) { r.ServedAs = "a:b" }), []string{"a colon"}},
		{paper("8B", 8, 80, set("trainer.lora_rank=600")), []string{"up to rank 512"}},
	} {
		_, err := Make(c.r)
		for _, want := range c.want {
			if !fault.IsInput(err) || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v\nwant %s", err, want)
			}
		}
	}
}

func TestAnEmbedderAloneTakesTheEmptiestGPU(t *testing.T) {
	r := paper("none", 3, 80, sampling)
	r.GPUs[0].Used, r.GPUs[1].Used, r.GPUs[2].Used = 78*GB, 70*GB, 78*GB
	var text strings.Builder
	if p := mustMake(t, r); len(p.Replicas) > 0 || p.Print(&text) != nil || !strings.Contains(text.String(), "the embedder on GPU 1\n") {
		t.Errorf("%+v\n%s", p, &text)
	}
	r.GPUs[1].Used = 78 * GB
	if _, err := Make(r); !fault.IsInput(err) || !strings.Contains(err.Error(), "--embedder URL") {
		t.Error(err)
	}
}

func TestNotes(t *testing.T) {
	for want, r := range map[string]Request{
		"the type novel":               paper("8B", 1, 80, sampling, func(r *Request) { r.Policy = parse(t, "{"+llama+`, "model_type": "novel"}`) }),
		"nothing runs on GPUs 2-6":     paper("8B", 8, 80, sampling, set("launch.replicas=2")),
		"train.max_staleness=1":        paper("8B", 8, 80, set("train.placement=separate")),
		"the host has 64.0 GB":         paper("8B", 1, 80, lora, host(64)),
		"reload whole checkpoints":     paper("8B", 8, 80, host(320)),
		"beside the embedder on GPU 2": paper("8B", 3, 80),
		"the model's context is 40960": paper("8B", 1, 80, sampling, set("policy.context_tokens=50000")),
	} {
		if notes := mustMake(t, r).Notes; len(notes) != 1 || !strings.Contains(notes[0], want) {
			t.Errorf("%q, want %s", notes, want)
		}
	}
}

func randomRequest(rng *rand.Rand, models []Model) Request {
	one := func(values ...int) int { return values[rng.IntN(len(values))] }
	rarely := func(values ...int) int { return one(values...) * one(0, 0, 0, 0, 1) }
	r := Request{
		Kind: []Kind{VLLM, SGLang}[rng.IntN(2)], GPUs: Alike(one(1, 1, 2, 3, 4, 7, 8), Bytes(one(8, 16, 24, 40, 80, 80, 141))*GB),
		Policy: models[rng.IntN(len(models))], Context: rarely(1000, 32768), Step: Step{one(512, 4096), 3000, one(64, 4096, 16384)},
		HostMemory: Bytes(rarely(32, 256)) * GB,
		Settings:   Settings{Replicas: rarely(1, 2), TensorParallel: rarely(1, 2, 3), MemoryShare: float64(rarely(30, 70, 95)) / 100},
	}
	for i := range r.GPUs {
		r.GPUs[i].Memory += Bytes(rarely(1, 5000)) * MiB
		r.GPUs[i].Used = Bytes(rarely(100, 500, 6000)) * MiB
	}
	if rng.IntN(2) == 0 {
		r.Embedder = new(qwen("Embedding-0.6B"))
	}
	if rng.IntN(4) > 0 {
		r.Training = Training{
			On: true, Colocated: rng.IntN(2) == 0, Processes: rarely(1, 2, 4), MicroBatchTokens: rarely(512, 30000), LoRARank: one(0, 0, 5, 64),
			FP32: rarely(1) > 0, KeepActivations: rarely(1) > 0, Reference: rarely(1) > 0, Elsewhere: rarely(0, 1) > 0,
		}
	}
	return r
}

// overfilled adds up each card anew, from the numbers that the processes are given.
func overfilled(r Request, p Plan) error {
	t := r.Training
	for _, g := range r.GPUs {
		var always, awake, asleep, training Bytes = g.Used + spare(g), 0, 0, 0
		if e := p.Embedder; e != nil && e.GPUs[0] == g.ID {
			always += cudaContext + Bytes(e.Share*float64(g.Memory))
		}
		for _, s := range p.Replicas {
			if slices.Contains(s.GPUs, g.ID) {
				awake += overhead(len(s.GPUs)) + Bytes(s.Share*float64(g.Memory))
				asleep += overhead(len(s.GPUs)) + cudaGraphs
				if need := s.Weights + s.Work + Bytes(p.Context)*r.Policy.tokenBytes(len(s.GPUs)); float64(need) > s.Share*float64(g.Memory) {
					return fmt.Errorf("a share of %v cannot hold a step on GPU %s", s.Share, g.ID)
				}
			}
		}
		if p.Trainer != nil && slices.Contains(p.Trainer.GPUs, g.ID) {
			always += overhead(len(p.Trainer.GPUs))
			training = t.state(&r.Policy, len(p.Trainer.GPUs)) + t.activations(&r.Policy, max(p.Context, p.Trainer.MicroBatchTokens), p.Context)
		}
		peak := always + awake + training
		if t.Colocated {
			peak = always + max(awake, asleep+training)
		}
		if peak > g.Memory {
			return fmt.Errorf("GPU %s has %v and is given %v", g.ID, g.Memory, peak)
		}
	}
	return nil
}

func keepsChoices(r Request, p Plan) bool {
	is := func(choice, got int) bool { return choice == 0 || choice == got }
	s, t := r.Settings, r.Training
	return is(s.Replicas, len(p.Replicas)) && is(s.TensorParallel, len(p.Replicas[0].GPUs)) && is(min(r.Context, max(r.Policy.positions, p.Context)), p.Context) &&
		!slices.ContainsFunc(p.Replicas, func(replica Server) bool { return s.MemoryShare > 0 && replica.Share != s.MemoryShare }) &&
		(p.Trainer == nil || is(t.Processes, len(p.Trainer.GPUs)) && is(t.MicroBatchTokens, p.Trainer.MicroBatchTokens))
}

func TestNoPlanOverfillsACardAndEverySuggestionFits(t *testing.T) {
	models := []Model{qwen("0.6B"), qwen("1.7B"), qwen("4B"), qwen("8B"), qwen("32B")}
	for _, real := range records[realModel](t, "models.jsonl") {
		models = append(models, parse(t, string(real.Config)), qwen("8B"))
	}
	rng, plans, suggestions := rand.New(rand.NewPCG(17, 0)), 0, 0
	for range 1000 {
		r := randomRequest(rng, models)
		fits := []Request{r}
		if _, err := Make(r); err != nil {
			refusal, ok := errors.AsType[*Refusal](err)
			if !ok {
				t.Fatal(err)
			}
			fits = suggested(r, refusal)
			suggestions += len(fits)
		} else {
			plans++
		}
		for _, r := range fits {
			p, err := Make(r)
			if err == nil {
				err = overfilled(r, p)
			}
			if err != nil || !keepsChoices(r, p) {
				t.Fatalf("%v\n%+v\n%+v", err, r, p)
			}
		}
	}
	if plans < 200 || suggestions < 200 {
		t.Errorf("only %d plans and %d suggestions were tried", plans, suggestions)
	}
}

func suggested(r Request, refusal *Refusal) (all []Request) {
	add := func(applies bool, change func(*Request)) {
		if other := r; applies {
			change(&other)
			all = append(all, other)
		}
	}
	smallest := slices.MinFunc(r.GPUs, func(a, b GPU) int { return int(a.Memory - b.Memory) }).Memory
	add(refusal.Settings != nil, set(refusal.Settings...))
	add(refusal.SmallerModel != "", func(r *Request) { r.Policy, _ = Known(refusal.SmallerModel) })
	add(refusal.GPUs > 0, func(r *Request) { r.GPUs = Alike(refusal.GPUs, smallest) })
	add(refusal.GPUMemory > 0, func(r *Request) { r.GPUs = Alike(len(r.GPUs), refusal.GPUMemory) })
	add(refusal.Idle != nil, func(r *Request) {
		r.GPUs = slices.DeleteFunc(slices.Clone(r.GPUs), func(g GPU) bool { return !slices.Contains(refusal.Idle, g.ID) })
	})
	return all
}
