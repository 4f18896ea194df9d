package placement

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Model is the shape of a transformer. Its counts leave out norms and biases,
// which are well under a thousandth of a language model.
type Model struct {
	// Name is a folder or a hub id.
	Name string
	// Parameters are those of the language model.
	Parameters int64

	layers, hidden, heads, kvHeads, vocabulary int64
	// positions is the longest context, or 0 if the model does not say.
	positions int
	// attention and mlp are the widths that a token passes through in a layer.
	attention, mlp int64
	// embeddings counts the output layer too, unless it is tied.
	embeddings, largestLayer, vision int64
	// adapter is the parameters of a LoRA of rank 1 on every linear layer.
	adapter int64
	// cached is the numbers that a token leaves in the cache, and latent says that GPUs cannot split them.
	cached int64
	latent bool
	// keepsScores says that the trainer has no fused attention for it.
	keepsScores bool
	// quantized is the method, and bits is what it keeps of a layer's parameter.
	quantized string
	bits      float64
	// guessed is the model's type if it is not one of the families.
	guessed string
}

// The families whose counts are tested against real models.
var (
	gatedFamilies = strings.Fields(`cohere deepseek_v2 deepseek_v3 gemma gemma2 gemma3_text glm4 glm4_moe gpt_oss granite llama mistral
		mixtral olmo2 olmo3 olmoe phi3 qwen2 qwen2_moe qwen3 qwen3_5_moe_text qwen3_5_text qwen3_moe qwen3_next smollm3`)
	ungatedFamilies = strings.Fields("bert gpt2 gpt_neox phi starcoder2 xlm-roberta")
	tiedByDefault   = strings.Fields("bert cohere gemma gemma2 gemma3_text gpt2 smollm3 starcoder2 xlm-roberta")
)

// modelConfig is a config.json, with its many names for one thing.
type modelConfig map[string]any

// maxSize keeps products of sizes far from overflowing.
const maxSize = 1 << 24

// size returns the first of the keys that holds a size, or 0.
func (c modelConfig) size(keys ...string) int64 {
	for _, key := range keys {
		if n, ok := c[key].(float64); ok && n >= 1 && n <= maxSize {
			return int64(n)
		}
	}
	return 0
}

func (c modelConfig) text(key string) string {
	s, _ := c[key].(string)
	return s
}

func (c modelConfig) section(keys ...string) modelConfig {
	for _, key := range keys {
		if s, ok := c[key].(map[string]any); ok {
			return s
		}
	}
	return nil
}

// notFinite are the numbers that Python writes and JSON lacks. Mamba's layers have a limit of Infinity.
var notFinite = regexp.MustCompile(`-?\b(Infinity|NaN)\b`)

// ParseModel reads a model's config.json.
func ParseModel(name string, configJSON []byte) (Model, error) {
	var top modelConfig
	if err := json.Unmarshal(notFinite.ReplaceAll(configJSON, []byte("null")), &top); err != nil {
		return Model{}, fmt.Errorf("it is not a JSON object (%w); download it again, or start the servers yourself and name them with --policy", err)
	}
	c := top.section("text_config", "llm_config")
	if c == nil {
		c = top
	}
	m := Model{
		Name: name, layers: c.size("num_hidden_layers", "n_layer", "num_layers"), hidden: c.size("hidden_size", "n_embd", "d_model"),
		heads: c.size("num_attention_heads", "n_head"), vocabulary: cmp.Or(c.size("vocab_size"), top.size("vocab_size")),
		positions: int(c.size("model_max_length", "max_position_embeddings", "n_positions", "max_seq_len", "seq_length")),
	}
	family := c.text("model_type")
	if family == "gemma3_text" { // its files leave out what equals the class's defaults
		m.vocabulary, m.heads = cmp.Or(m.vocabulary, 262208), cmp.Or(m.heads, 8)
		c["head_dim"], c["num_key_value_heads"] = float64(cmp.Or(c.size("head_dim"), 256)), float64(cmp.Or(c.size("num_key_value_heads"), 4))
	}
	if i := slices.Index([]int64{m.layers, m.hidden, m.heads, m.vocabulary}, 0); i >= 0 {
		key := []string{"num_hidden_layers", "hidden_size", "num_attention_heads", "vocab_size"}[i]
		return Model{}, fmt.Errorf("it gives no usable %s, so the model's size is unknown; start the servers yourself, and name them with --policy", key)
	}
	if !slices.Contains(gatedFamilies, family) && !slices.Contains(ungatedFamilies, family) {
		m.guessed = cmp.Or(family, "unnamed")
	}
	m.kvHeads = cmp.Or(c.size("num_key_value_heads"), m.heads)
	if m.layers > 1<<12 || m.hidden > 1<<18 || max(m.heads, m.kvHeads) > 1<<12 {
		return Model{}, errors.New("its sizes are beyond any model's; copy or download it again")
	}
	if !m.countLayers(c, family) {
		return Model{}, errors.New("its layers are larger than any model's; copy or download it again")
	}
	m.countEmbeddings(top, c, family)
	m.keepsScores = c.size("attn_logit_softcapping") > 0 || family == "gpt_oss"
	m.vision = top.section("vision_config").encoder()
	m.quantized, m.bits = top.quantization()
	if m.quantized == "" {
		m.quantized, m.bits = c.quantization()
	}
	return m, nil
}

func (m *Model) countEmbeddings(top, c modelConfig, family string) {
	tied, said := c["tie_word_embeddings"].(bool)
	if !said {
		tied, said = top["tie_word_embeddings"].(bool)
	}
	m.embeddings = m.vocabulary * m.hidden
	if !tied && (said || !slices.Contains(tiedByDefault, family)) {
		m.embeddings *= 2
	}
	if family == "gpt2" || strings.Contains(family, "bert") {
		m.embeddings += int64(m.positions) * m.hidden
	}
	m.Parameters += m.embeddings
}

// encoder counts a vision tower, which a server loads and the trainer does not.
func (c modelConfig) encoder() int64 {
	width := min(c.size("embed_dim", "hidden_size"), 1<<16)
	return min(c.size("num_hidden_layers", "depth"), 1<<10) * width * (4*width + 2*cmp.Or(c.size("intermediate_size"), 4*width))
}

// quantization returns the method, and the bits of a parameter. Those of an unknown method are 16.
func (c modelConfig) quantization() (string, float64) {
	q := c.section("quantization_config")
	if len(q) == 0 {
		return "", 16
	}
	method, bits := cmp.Or(q.text("quant_method"), "an unnamed method"), q.size("bits", "w_bit")
	for name := range q.section("config_groups") {
		bits = max(bits, q.section("config_groups").section(name).section("weights").size("num_bits"))
	}
	switch {
	case bits > 0:
	case method == "mxfp4" || q["load_in_4bit"] == true:
		bits = 4
	case method == "fp8" || q["load_in_8bit"] == true:
		bits = 8
	default:
		bits = 16
	}
	const scales = 0.5
	return method, min(float64(bits)+scales, 16)
}
