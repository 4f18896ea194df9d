//go:build slow

package release

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/app/train"
	"github.com/memroll/memroll/internal/platform/child"
	"github.com/memroll/memroll/internal/testkit/testenv"
)

func TestTheRealTrainerGoesOnFromTheOptimizersState(t *testing.T) {
	t.Setenv("MEMROLL_PYTHON", testenv.Python(t))
	c := enter(t, "train.yaml", "train.batches=3")
	server, err := child.Start("the server", nil, "serve", "--model=model", "--port=0", "--device=cpu", "--threads=1", "--kv-cache-gb=0.01")
	if err != nil {
		t.Fatal(err)
	}
	defer server.Stop()
	url, err := server.URL(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	c.Policy.URLs = []string{url}
	if _, err := train.Run(t.Context(), c, "train", display(t)); err != nil {
		t.Fatal(err)
	}
	verify(t, "train", 3, 0)
	if _, err := os.Stat("train/optimizer/3/state.json"); err != nil || strings.Contains(read(t, "train/logs/trainer.log"), "replaying") {
		t.Errorf("%v\n%s", err, read(t, "train/logs/trainer.log"))
	}
	// The trainer agrees with the server only if it has the weights of checkpoint 2.
	updates := strings.Split(strings.TrimSpace(read(t, "train/trainer.jsonl")), "\n")
	var last struct {
		Batch int
		Gap   *float64 `json:"logprob_gap"`
	}
	if err := json.Unmarshal([]byte(updates[len(updates)-1]), &last); err != nil || last.Batch != 3 || last.Gap == nil || *last.Gap > 1e-4 {
		t.Errorf("%v: %s", err, updates[len(updates)-1])
	}

	if err := os.Rename("train/checkpoints/3", "copied"); err != nil {
		t.Fatal(err)
	}
	if crud, err := scoreCheckpoint(t, "copied"); err != nil || crud.Settings["sampling.max_tokens"] != "8" || crud.Settings["policy.thinking"] != "off" {
		t.Errorf("the new checkpoint, out of its run: %v: %+v", err, crud)
	}
}
