package eval

import (
	"slices"
	"testing"
)

func TestTheTrainersCheckpointOfFormat1Reads(t *testing.T) {
	k, err := readCheckpoint("../../../trainer/tests/train/testdata/format1/run/checkpoints/2")
	if err != nil {
		t.Fatal(err)
	}
	if k.version == nil || *k.version != 2 || k.adapter || k.base != "model" || !slices.Contains(k.training.keys, "env.dialect") {
		t.Errorf("%+v", k)
	}
}
