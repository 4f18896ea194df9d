package placement

import (
	"fmt"
	"slices"
)

// Known returns a model that the presets or the manual name, so that it can be planned for offline.
func Known(name string) (Model, bool) {
	i := slices.IndexFunc(qwen3, func(q qwen3Size) bool { return q.name == name })
	if i < 0 {
		return Model{}, false
	}
	return qwen3[i].model(), true
}

type qwen3Size struct {
	name                                              string
	layers, hidden, mlp, heads, vocabulary, positions int
	tied                                              bool
}

// qwen3 is the embedder, and then the language models from the largest.
var qwen3 = []qwen3Size{
	{"Qwen/Qwen3-Embedding-0.6B", 28, 1024, 3072, 16, 151669, 32768, true},
	{"Qwen/Qwen3-32B", 64, 5120, 25600, 64, 151936, 40960, false},
	{"Qwen/Qwen3-14B", 40, 5120, 17408, 40, 151936, 40960, false},
	{"Qwen/Qwen3-8B", 36, 4096, 12288, 32, 151936, 40960, false},
	{"Qwen/Qwen3-4B", 36, 2560, 9728, 32, 151936, 40960, true},
	{"Qwen/Qwen3-1.7B", 28, 2048, 6144, 16, 151936, 40960, true},
	{"Qwen/Qwen3-0.6B", 28, 1024, 3072, 16, 151936, 40960, true},
}

func (q qwen3Size) model() Model {
	m, _ := ParseModel(q.name, fmt.Appendf(nil, `{"model_type": "qwen3", "head_dim": 128, "num_key_value_heads": 8,
		"num_hidden_layers": %d, "hidden_size": %d, "intermediate_size": %d, "num_attention_heads": %d,
		"vocab_size": %d, "max_position_embeddings": %d, "tie_word_embeddings": %t}`,
		q.layers, q.hidden, q.mlp, q.heads, q.vocabulary, q.positions, q.tied)) // a test holds these to the published counts
	return m
}
