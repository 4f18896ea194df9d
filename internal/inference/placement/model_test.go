package placement

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
)

// records reads a file of testdata. trainer/tests/placement holds each of them to the real thing.
func records[T any](t *testing.T, name string) (all []T) {
	t.Helper()
	text, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		var record T
		if err := json.Unmarshal([]byte(line), &record); err != nil {
			t.Fatal(err)
		}
		all = append(all, record)
	}
	return all
}

func parse(t *testing.T, config string) Model {
	t.Helper()
	m, err := ParseModel("model", []byte(config))
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func near(got, want int64, share float64) bool {
	return math.Abs(float64(got-want)) <= share*float64(want)
}

type realModel struct {
	// Adapter is the parameters of the trainer's LoRA of rank 1, or 0 for an encoder.
	Parameters, Adapter int64
	Config              json.RawMessage
}

func TestCountsAreThoseOfRealModels(t *testing.T) {
	models := records[realModel](t, "models.jsonl")
	for _, real := range models {
		m := parse(t, string(real.Config))
		if !near(m.Parameters, real.Parameters, 0.002) || m.guessed != "" {
			t.Errorf("%d parameters, and transformers builds %d from %s", m.Parameters, real.Parameters, real.Config)
		}
		// Models that fuse their matrices have smaller adapters than are counted.
		if real.Adapter > 0 && (m.adapter < real.Adapter*99/100 || m.adapter > 3*real.Adapter/2) {
			t.Errorf("an adapter of %d, and PEFT builds %d from %.40s", m.adapter, real.Adapter, real.Config)
		}
	}
	for _, family := range slices.Concat(gatedFamilies, ungatedFamilies) {
		if !slices.ContainsFunc(models, func(m realModel) bool { return strings.Contains(string(m.Config), `"`+family+`"`) }) {
			t.Errorf("testdata/models.jsonl has no model of the family %s", family)
		}
	}
}

func TestTheKnownModelsHaveTheirPublishedSizes(t *testing.T) {
	for name, billions := range map[string]float64{"Embedding-0.6B": 0.596, "0.6B": 0.596, "1.7B": 1.72, "4B": 4.02, "8B": 8.19, "14B": 14.77, "32B": 32.76} {
		if m, ok := Known("Qwen/Qwen3-" + name); !ok || !near(m.Parameters, int64(billions*1e9), 0.001) {
			t.Errorf("%s has %d parameters", name, m.Parameters)
		}
	}
}

const llama = `"model_type": "llama", "num_hidden_layers": 32, "hidden_size": 4096, "intermediate_size": 14336, "num_attention_heads": 32, "num_key_value_heads": 8, "vocab_size": 128256`

func TestATokensCache(t *testing.T) {
	dense := parse(t, "{"+llama+"}")
	latent := parse(t, "{"+llama+`, "kv_lora_rank": 512, "qk_rope_head_dim": 64}`)
	hybrid := parse(t, "{"+llama+`, "full_attention_interval": 4}`)
	const layer = 2 * 8 * 128 * 2 // keys and values, in 16 bits
	for _, c := range []struct {
		model Model
		gpus  int
		want  Bytes
	}{{dense, 1, 32 * layer}, {dense, 4, 32 * layer / 4}, {dense, 16, 32 * layer / 8}, {latent, 4, 32 * 576 * 2}, {hybrid, 1, 8 * layer}} {
		if got := c.model.tokenBytes(c.gpus); got != c.want {
			t.Errorf("%d bytes on %d GPUs, want %d", got, c.gpus, c.want)
		}
	}
}

func TestQuantizedWeights(t *testing.T) {
	// The embeddings keep 16 bits, and take 2.1 GB.
	for quantization, want := range map[string]string{
		`null`:                               "16.1",
		`{"quant_method": "awq", "bits": 4}`: "6.0",
		`{"quant_method": "bitsandbytes", "load_in_4bit": true, "load_in_8bit": false}`: "6.0",
		`{"quant_method": "fp8"}`: "9.5",
		`{"quant_method": "compressed-tensors", "config_groups": {"a": {"weights": {"num_bits": 4}}, "b": {"weights": {"num_bits": 8}}}}`: "9.5",
		`{"quant_method": "new"}`: "16.1",
	} {
		if m := parse(t, "{"+llama+`, "quantization_config": `+quantization+"}"); m.served().String() != want {
			t.Errorf("%s: %v GB, want %s", quantization, m.served(), want)
		}
	}
}

func TestAConfigMayHavePythonsInfinity(t *testing.T) {
	if m := parse(t, "{"+llama+`, "time_step_limit": [-Infinity, Infinity], "loss": NaN}`); m != parse(t, "{"+llama+"}") {
		t.Errorf("%+v", m)
	}
}

func TestAConfigThatCannotBeCountedSaysWhy(t *testing.T) {
	for config, want := range map[string]string{
		``:                                     "not a JSON object",
		`[1]`:                                  "not a JSON object",
		`null`:                                 "no usable num_hidden_layers",
		`{"model_type": "gemma3_text"}`:        "no usable num_hidden_layers",
		"{" + llama + `, "hidden_size": "4k"}`: "no usable hidden_size",
		"{" + llama + `, "vocab_size": -1}`:    "no usable vocab_size",
		"{" + llama + `, "num_attention_heads": 0}`:                                "no usable num_attention_heads",
		"{" + llama + `, "num_hidden_layers": 9999999}`:                            "beyond any model's",
		"{" + llama + `, "num_experts": 9999999, "moe_intermediate_size": 999999}`: "larger than any model's",
	} {
		if _, err := ParseModel("m", []byte(config)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: %v, want %q", config, err, want)
		}
	}
}
