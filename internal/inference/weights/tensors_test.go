package weights_test

import (
	"os"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/weights"
	"github.com/memroll/memroll/internal/testkit/testenv/simtest"
)

func TestACheckpointMustHaveEveryTensor(t *testing.T) {
	const whole = "model.embed_tokens.weight model.layers.0.up.weight model.layers.1.up.weight model.layers.1.down.weight"
	for name, tc := range map[string]struct{ base, saved, config, index, lacks string }{
		"whole":           {base: whole, saved: whole},
		"one is missing":  {base: whole + " model.norm.weight", saved: whole, lacks: "model.norm.weight"},
		"a tied head":     {base: whole + " lm_head.weight", saved: whole, config: `{"tie_word_embeddings": true}`},
		"an untied head":  {base: whole + " lm_head.weight", saved: whole, config: `{"tie_word_embeddings": false}`, lacks: "lm_head.weight"},
		"a draft layer":   {base: whole + " model.layers.2.up.weight mtp.fc.weight", saved: whole, config: `{"num_hidden_layers": 2}`},
		"old buffers":     {base: whole + " model.layers.0.self_attn.rotary_emb.inv_freq h.0.attn.bias", saved: whole},
		"a learnt bias":   {base: whole + " h.0.attn.c_attn.bias", saved: whole, lacks: "c_attn.bias"},
		"only the text":   {base: strings.ReplaceAll(whole, "model.", "model.language_model.") + " model.visual.pos.weight", saved: whole},
		"fused experts":   {base: whole + " model.layers.0.experts.0.up.weight", saved: whole + " model.layers.0.experts.up"},
		"a lost shard":    {saved: whole, index: `{"weight_map": {"model.norm.weight": "2.safetensors"}}`, lacks: "model.norm.weight"},
		"a missing layer": {saved: whole, config: `{"num_hidden_layers": 3}`, lacks: "all of layer 2"},
	} {
		base, dir := t.TempDir(), t.TempDir()
		if tc.base != "" {
			simtest.SaveTensors(t, base+"/model.safetensors", 1, strings.Fields(tc.base)...)
		}
		simtest.SaveTensors(t, dir+"/1.safetensors", 2, strings.Fields(tc.saved)...)
		_ = os.WriteFile(dir+"/config.json", []byte(tc.config), 0o666)
		_ = os.WriteFile(dir+"/model.safetensors.index.json", []byte(tc.index), 0o666)
		_, err := weights.New(nil, client.Model{ID: "m", Root: base}, "/run").Checkpoint(1, dir, dir)
		if (err != nil) != (tc.lacks != "") || err != nil && !strings.Contains(err.Error(), tc.lacks) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestModelsDifferByTheirTensorsNotTheirFiles(t *testing.T) {
	dir := t.TempDir()
	simtest.SaveTensors(t, dir+"/base/model.safetensors", 1, "a", "b")
	simtest.SaveTensors(t, dir+"/sharded/1.safetensors", 1, "model.a")
	simtest.SaveTensors(t, dir+"/sharded/2.safetensors", 1, "model.b")
	simtest.SaveTensors(t, dir+"/trained/model.safetensors", 2, "a", "b")
	for other, want := range map[string][2]bool{"sharded": {false, true}, "trained": {true, true}, "elsewhere": {false, false}} {
		if differ, known := weights.Differ(dir+"/base", dir+"/"+other); [2]bool{differ, known} != want {
			t.Errorf("%s: differ %v, known %v", other, differ, known)
		}
	}
}
