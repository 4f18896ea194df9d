package placement

// What a process takes besides its tensors. These are allowances, not yet measured on a GPU.
const (
	cudaContext = 8 * GB / 10 // with the kernels that it loads
	ncclBuffers = GB          // in a process that has peers
	cudaGraphs  = GB          // a server's, with its kernels' workspaces
)

// spare is left free on every card, for the driver and for errors of estimate.
func spare(g GPU) Bytes { return GB/2 + g.Memory/33 }

// overhead is what one of n cooperating processes takes even when it holds no tensor.
func overhead(n int) Bytes {
	if n > 1 {
		return cudaContext + ncclBuffers
	}
	return cudaContext
}

// served is the bytes of a model's weights in a server, which computes in 16 bits.
func (m *Model) served() Bytes {
	return Bytes(float64(m.Parameters-m.embeddings)*m.bits/8) + Bytes(2*(m.embeddings+m.vision))
}

// splits reports whether a server can spread the model's heads over n GPUs.
func (m *Model) splits(n int) bool {
	gpus := int64(n)
	return m.heads%gpus == 0 && (m.kvHeads%gpus == 0 || gpus%m.kvHeads == 0)
}

// tokenBytes is what a token takes in the cache, on each of n GPUs. It is an
// upper bound for layers with a sliding window.
func (m *Model) tokenBytes(n int) Bytes {
	if m.latent {
		n = 1
	}
	return max(1, Bytes(2*m.cached/min(int64(n), m.kvHeads)))
}

// work is a server's graphs, and the activations and logits of its largest step.
// Both kinds of server take larger steps on a larger card.
func (m *Model) work(kind Kind, card Bytes, samples bool) Bytes {
	tokens, sequences := int64(4096), int64(256)
	if card > 64*GB {
		tokens, sequences = 8192, 1024
	}
	if card > 170*GB {
		tokens = 16384
	}
	work := cudaGraphs + Bytes(tokens*(6*m.mlp+8*m.hidden+4*m.attention))
	if !samples {
		return work
	}
	work += Bytes(16 * sequences * m.vocabulary)
	if kind == SGLang { // vLLM measures its work and shrinks the cache to suit; SGLang takes our word
		if card < 20<<30 {
			tokens = 2048
		}
		work = max(2*work, Bytes(1536+3*tokens/2)*MiB) // which is what it leaves free by itself
	}
	return work
}

// asleep is what a sleeping replica keeps on each of its n GPUs.
func (m *Model) asleep(kind Kind, card Bytes, n int) Bytes {
	if kind == SGLang { // its graphs stay, and hold the activations of a prefill
		return overhead(n) + m.work(kind, card, false)
	}
	return overhead(n) + cudaGraphs
}

// trained is the number of parameters that have a gradient.
func (t Training) trained(m *Model) int64 {
	if t.LoRARank > 0 {
		return int64(min(t.LoRARank, 1<<16)) * m.adapter
	}
	return m.Parameters
}

// width is the bytes of a number that the trainer computes with.
func (t Training) width() int64 {
	if t.FP32 {
		return 4
	}
	return 2
}

// frozen is the bytes of the weights that are not trained: a LoRA's base, or the reference.
func (t Training) frozen(m *Model) int64 {
	if t.LoRARank > 0 || t.Reference {
		return t.width() * m.Parameters
	}
	return 0
}

// withAllocator adds the gaps that PyTorch's allocator leaves between tensors.
func withAllocator(tensors int64) Bytes { return Bytes(tensors + tensors/10) }

// state is what each of n processes holds, whatever its micro-batch. A trained
// parameter has an fp32 value, a gradient and two moments.
func (t Training) state(m *Model, n int) Bytes {
	w, trained := t.width(), t.trained(m)
	state := (16*trained + t.frozen(m)) / int64(n)
	switch {
	case n == 1 && !t.FP32: // autocast keeps a copy in bf16
		state += 2 * trained
	case n == 1:
	case t.LoRARank > 0: // FSDP gathers the embeddings throughout, and the layers in turn
		state += w * (m.embeddings + 3*m.largestLayer)
	default: // and their gradients wait to be summed in fp32
		state += w*(m.embeddings+m.vocabulary*m.hidden) + (3*w+8)*m.largestLayer
		if t.Reference {
			state += w * m.embeddings
		}
	}
	return withAllocator(state)
}

// activations is the peak of a pass over a micro-batch, none of whose rows is longer than the context.
func (t Training) activations(m *Model, tokens, context int) Bytes {
	// Each layer keeps its input and its attention's output, and one at a time is computed again.
	kept, layer := 2*m.layers*(m.hidden+max(m.hidden, m.attention)), 12*m.mlp+8*(m.hidden+m.attention)
	if m.keepsScores {
		layer += 16 * m.heads * int64(context)
	}
	if t.KeepActivations {
		kept, layer = m.layers*(layer+4*m.hidden), 0
	}
	// The logits are scored in slices of 2^27, and are gone before the layers' turn.
	logits := 16 * min(1<<27, int64(tokens)*m.vocabulary)
	if t.LoRARank == 0 {
		logits += t.width() * m.vocabulary * m.hidden
	}
	all := func(perToken int64) int64 { return int64(min(float64(tokens)*float64(perToken*t.width()/2), 1e17)) }
	return withAllocator(all(kept) + max(all(layer), all(6*m.hidden)+logits))
}

// disk is the most that checkpoints and two optimizer states take.
func (t Training) disk(m *Model) Bytes {
	if !t.On {
		return 0
	}
	return Bytes(min(float64(t.trained(m))*float64(int64(t.Checkpoints)*t.width()+2*12), 1e18))
}
