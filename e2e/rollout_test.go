//go:build slow

package e2e

import (
	"cmp"
	"os"
	"path/filepath"
	"testing"

	"github.com/memroll/memroll/internal/testkit/testenv"
)

// recomputed is what recompute.py finds in a batch file.
type recomputed struct {
	Groups, Members, Rows, Tokens, Retrievals int
	LogprobGap                                float64 `json:"logprob_gap"`
	ScoreGap                                  float64 `json:"score_gap"`
	PromptsEqual                              bool    `json:"prompts_equal"`
}

// Set MEMROLL_VLLM_URL to sample from a vLLM that serves the small model.
func TestARealModelsGroupHasTheLogprobsThatTransformersGives(t *testing.T) {
	hotpot := testenv.Data(t, "hotpotqa/hotpot_dev_distractor_sample.json")
	local := serve(t, "--model", smallModel, "--embedding-model", smallEmbedder, "--logprobs-mode", "processed_logprobs")
	policy := cmp.Or(os.Getenv("MEMROLL_VLLM_URL"), local)

	sample := func(t *testing.T, every string, more ...string) recomputed {
		out := filepath.Join(t.TempDir(), "run")
		flags := append([]string{
			"--config", "cpu", "--tasks", hotpot, "--policy", policy, "--embedder", local, "--groups", "1", "--out", out, "--json",
			"--set", "tasks.documents=2", "--set", "env.chunk_tokens=160", "--set", "env.extra_answer_tries=0", "--set", "sampling.temperature=0.7",
		}, more...)
		run(t, "rollout", append([]string{"doctor"}, flags...)...)
		summary := decode[struct {
			Steps    int
			Reward   float64
			Embedder string
		}](t, run(t, "rollout", append([]string{"run"}, flags...)...))
		run(t, "grpo", "verify", out)
		got := decode[recomputed](t, run(t, "python", "recompute.py", filepath.Join(out, "batches", "000001.arrow"), smallEmbedder, every))
		t.Logf("reward %v; %+v", summary.Reward, got)
		if got.Groups != 1 || got.Rows != summary.Steps || got.Tokens < got.Rows || summary.Embedder != smallEmbedder {
			t.Errorf("pyarrow read %+v of %+v", got, summary)
		}
		if got.LogprobGap > 1e-3 || !got.PromptsEqual {
			t.Errorf("logprobs differ by up to %v; prompts as Hugging Face encodes them: %v", got.LogprobGap, got.PromptsEqual)
		}
		return got
	}
	t.Run("the default prompts", func(t *testing.T) {
		if got := sample(t, "5", "--set", "sampling.max_tokens=24"); got.Members != 16 {
			t.Errorf("%d members", got.Members)
		}
	})
	// A model this small seldom writes an action unless it is told to copy one.
	t.Run("prompts that make it use the store", func(t *testing.T) {
		got := sample(t, "1", "--set", "env.templates=testdata/echo", "--set", "sampling.max_tokens=32", "--set", "env.chunk_tokens=64", "--group-size", "6")
		if got.Retrievals == 0 || got.ScoreGap > 1e-4 {
			t.Errorf("%d entries were retrieved, with scores up to %v from sentence-transformers'", got.Retrievals, got.ScoreGap)
		}
	})
}
