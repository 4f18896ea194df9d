package eval

import "testing"

func TestTheTrainersCheckpointOfFormat1Reads(t *testing.T) {
	k, err := readCheckpoint("../../trainer/tests/train/testdata/format1/run/checkpoints/2")
	if err != nil {
		t.Fatal(err)
	}
	if k.version == nil || *k.version != 2 || k.adapter || k.base != "model" || string(k.env["dialect"]) != `"paper"` {
		t.Errorf("%+v", k)
	}
}
