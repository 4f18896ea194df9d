package reward_test

import (
	"strings"
	"testing"

	"github.com/memroll/memroll/reward"
)

func TestWeightsHaveOneSpelling(t *testing.T) {
	for text, want := range map[string]string{"": "", " invalid_actions = 1e-2" + " ": "invalid_actions=0.01", "invalid_actions=0": ""} {
		if got, err := reward.Weights("").Normalize(text); got != want || err != nil {
			t.Errorf("%q gives %q, %v", text, got, err)
		}
	}
	for _, text := range []string{"invalid_actions", "invalid=1", "invalid_actions=0,5", "invalid_actions=NaN", "invalid_actions=1,invalid_actions=2"} {
		if _, err := reward.Weights("").Normalize(text); err == nil || !strings.Contains(err.Error(), "the terms are invalid_actions") {
			t.Errorf("%q gives %v", text, err)
		}
	}
}
