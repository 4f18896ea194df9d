package release

import (
	"os"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/app/eval"
	"github.com/memroll/memroll/internal/config"
)

func scoreCheckpoint(t *testing.T, dir string) (*eval.System, error) {
	t.Helper()
	c := config.Default()
	c.Sampling.MaxTokens = 16
	c.Policy.URLs, c.Eval.Files = []string{serveModel(t)}, []string{"held-out.jsonl"}
	p, err := eval.NewPlan(c, []string{dir}, nil)
	if err != nil {
		t.Fatal(err)
	}
	s, err := eval.Run(t.Context(), p, t.TempDir(), display(t))
	return s.Systems["crud"], err
}

func TestACheckpointGetsTheRestOfItsSettingsFromItsRun(t *testing.T) {
	enter(t, "train.yaml")
	crud, err := scoreCheckpoint(t, "train/checkpoints/2")
	if err != nil || crud.Scored != 2 || crud.Settings["sampling.max_tokens"] != "8" || crud.Settings["policy.thinking"] != "off" {
		t.Fatalf("%v: %+v", err, crud)
	}
	embedded := strings.Replace(read(t, "train/run.json"), "built-in lexical", "Qwen/Qwen3-Embedding-0.6B", 1)
	if err := os.WriteFile("train/run.json", []byte(embedded), 0o666); err != nil {
		t.Fatal(err)
	}
	if _, err := scoreCheckpoint(t, "train/checkpoints/2"); err == nil || !strings.Contains(err.Error(), "the embedder Qwen/Qwen3-Embedding-0.6B") {
		t.Errorf("without the run's embedder: %v", err)
	}
}

func TestACheckpointOpensWithoutItsRun(t *testing.T) {
	enter(t, "train.yaml")
	if err := os.Rename("train/checkpoints/2", "copied"); err != nil {
		t.Fatal(err)
	}
	if crud, err := scoreCheckpoint(t, "copied"); err != nil || crud.Scored != 2 || crud.Settings["env.scratchpad_tokens"] != "8" {
		t.Errorf("%v: %+v", err, crud)
	}
}
