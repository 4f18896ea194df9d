package placement

import (
	"cmp"
	"slices"
	"strings"
)

// A layer adds up the matrices of one block. It counts in floats, which no file can make overflow.
type layer struct{ parameters, adapter float64 }

// linear adds n matrices that a LoRA adapts.
func (l *layer) linear(n, in, out int64) {
	l.parameters += float64(n) * float64(in) * float64(out)
	l.adapter += float64(n) * float64(in+out)
}

// countLayers reports whether the counts are plausible.
func (m *Model) countLayers(c modelConfig, family string) bool {
	var all layer
	kinds, _ := c["layer_types"].([]any)
	every := c.size("full_attention_interval")
	for i := range m.layers {
		var l layer
		switch {
		case i < int64(len(kinds)) && kinds[i] == "linear_attention", kinds == nil && every > 0 && (i+1)%every != 0:
			m.linearAttention(&l, c)
		case c.size("kv_lora_rank") > 0:
			m.latentAttention(&l, c)
		default:
			m.plainAttention(&l, c, family)
		}
		m.feedForward(&l, c, family, i)
		all.parameters += l.parameters
		all.adapter += l.adapter
		if all.parameters > 1e14 {
			return false
		}
		m.largestLayer = max(m.largestLayer, int64(l.parameters))
	}
	m.Parameters, m.adapter = int64(all.parameters), int64(all.adapter)
	return true
}

func (m *Model) plainAttention(l *layer, c modelConfig, family string) {
	head := cmp.Or(c.size("head_dim"), max(1, m.hidden/m.heads))
	queries, keys := m.heads*head, m.kvHeads*head
	l.linear(2, m.hidden, queries)
	l.linear(2, m.hidden, keys)
	if family == "qwen3_next" || strings.HasPrefix(family, "qwen3_5") { // the queries come with a gate
		l.parameters += float64(m.hidden * queries)
		l.adapter += float64(queries)
	}
	m.attention = max(m.attention, queries)
	m.cached += 2 * keys
}

// latentAttention is DeepSeek's, which caches one compressed vector for all heads.
func (m *Model) latentAttention(l *layer, c modelConfig) {
	plain, rotary, value := c.size("qk_nope_head_dim"), c.size("qk_rope_head_dim"), c.size("v_head_dim")
	queries, from := m.heads*(plain+rotary), m.hidden
	if rank := c.size("q_lora_rank"); rank > 0 {
		l.linear(1, m.hidden, rank)
		from = rank
	}
	l.linear(1, from, queries)
	l.linear(1, m.hidden, c.size("kv_lora_rank")+rotary)
	l.linear(1, c.size("kv_lora_rank"), m.heads*(plain+value))
	l.linear(1, m.heads*value, m.hidden)
	m.attention, m.latent = max(m.attention, queries), true
	m.cached += c.size("kv_lora_rank") + rotary
}

// linearAttention is Qwen's gated delta rule, whose state does not grow with the context.
func (m *Model) linearAttention(l *layer, c modelConfig) {
	heads := c.size("linear_num_value_heads")
	keys, values := c.size("linear_num_key_heads")*c.size("linear_key_head_dim"), heads*c.size("linear_value_head_dim")
	l.linear(1, m.hidden, 2*keys+values)
	l.linear(2, m.hidden, values)
	l.linear(2, m.hidden, heads)
	m.attention = max(m.attention, values)
}

func (m *Model) feedForward(l *layer, c modelConfig, family string, i int64) {
	matrices := int64(3)
	if slices.Contains(ungatedFamilies, family) {
		matrices = 2
	}
	width := cmp.Or(c.size("intermediate_size", "n_inner", "ffn_dim"), 4*m.hidden)
	experts := c.size("num_experts", "num_local_experts", "n_routed_experts")
	dense, _ := c["mlp_only_layers"].([]any)
	if experts == 0 || i < c.size("first_k_dense_replace") || (i+1)%cmp.Or(c.size("decoder_sparse_step"), 1) != 0 || slices.Contains(dense, any(float64(i))) {
		l.linear(matrices, m.hidden, width)
		m.mlp = max(m.mlp, width)
		return
	}
	width = cmp.Or(c.size("moe_intermediate_size"), width)
	shared := cmp.Or(c.size("shared_expert_intermediate_size"), c.size("n_shared_experts")*width)
	l.parameters += float64(matrices*experts) * float64(m.hidden*width)
	if family != "gpt_oss" && family != "qwen3_5_moe_text" { // PEFT leaves their experts alone
		l.adapter += float64(experts * (3*m.hidden + 5*width)) // it adapts the fused gate and up at twice the rank
	}
	l.linear(1, m.hidden, experts+1) // the router, and any gate of the shared expert
	if shared > 0 {
		l.linear(matrices, m.hidden, shared)
	}
	// Each of a token's experts gets a copy of it.
	m.mlp = max(m.mlp, min(cmp.Or(c.size("num_experts_per_tok", "experts_per_token"), 1), experts)*(width+m.hidden)+shared)
}
