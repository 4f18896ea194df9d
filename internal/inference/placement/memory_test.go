package placement

import (
	"encoding/json"
	"testing"
)

func TestTheTrainersSumsBoundItsTracedPeaks(t *testing.T) {
	type trace struct {
		Peak     Bytes
		Tokens   int
		Config   json.RawMessage
		Settings struct {
			Processes     int
			LoRARank      int   `json:"lora_rank"`
			Checkpointing *bool `json:"gradient_checkpointing"`
		}
	}
	for _, c := range records[trace](t, "peaks.jsonl") {
		m, s := parse(t, string(c.Config)), c.Settings
		training := Training{LoRARank: s.LoRARank, KeepActivations: s.Checkpointing != nil && !*s.Checkpointing}
		// A trace has no allocator, and so none of its gaps.
		sum := training.state(&m, max(1, s.Processes)) + training.activations(&m, c.Tokens, c.Tokens)
		t.Logf("%v for %v", sum, c.Peak)
		if sum < withAllocator(int64(c.Peak)) || sum > 5*c.Peak/3 {
			t.Errorf("%v GB for a peak of %v, with %d tokens, %+v and %s", sum, c.Peak, c.Tokens, s, c.Config)
		}
	}
}
