package config_test

import (
	"maps"
	"testing"

	"github.com/memroll/memroll/internal/config"
)

// No release has pinned eval.limit, so it stands for a setting that a later one adds.
func TestALaterSettingIsPinnedOnlyAwayFromItsDefault(t *testing.T) {
	c := config.Default()
	want := map[string]string{"env.top_k": "6"}
	if got := c.Pins("env.top_k", "eval.limit"); !maps.Equal(got, want) {
		t.Errorf("at its default: %v", got)
	}
	c.Eval.Limit, want["eval.limit"] = 3, "3"
	if got := c.Pins("env.top_k", "eval.limit"); !maps.Equal(got, want) {
		t.Errorf("changed: %v", got)
	}
}
