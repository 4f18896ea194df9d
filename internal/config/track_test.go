package config_test

import (
	"testing"

	"github.com/memroll/memroll/internal/config"
)

func TestTheRunsOfOneCommandAreNamedApartAndGroupedByVariant(t *testing.T) {
	t.Setenv("WANDB_RUN_GROUP", "")
	for name, whole := range map[string]string{"": "ops", "mine": "mine"} {
		t.Setenv("WANDB_NAME", name)
		got := config.Track{}.Part("evals/ops", "full", "full/seed-1")
		if want := (config.Track{WandbName: whole + "/full/seed-1", WandbGroup: whole + "/full"}); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}
