package simvllm_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv"
	"github.com/memroll/memroll/internal/testkit/testenv/simtest"
)

func TestPatchesHaveVLLMsRefusalsAndItsTrap(t *testing.T) {
	r, dir := serve(t, simvllm.Options{SparseDisk: true}), t.TempDir()
	for version := range 5 {
		simtest.SaveVersion(t, dir, version)
	}
	simtest.SaveTensors(t, dir+"/other/model.safetensors", 0, "other")
	refused := func(number int64, want string) {
		t.Helper()
		if err := r.Patch(r.ctx, number); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("patch %d: got %v, want %q", number, err, want)
		}
	}
	refused(1, "not initialized")
	testenv.Must(t, errors.Join(r.Reload(r.ctx, dir+"/other"), r.StartPatches(r.ctx, dir+"/patches")))
	refused(1, "not in the checkpoint")
	testenv.Must(t, errors.Join(r.Reload(r.ctx, dir+"/checkpoints/0"), r.StartPatches(r.ctx, dir+"/patches"), r.Patch(r.ctx, 2)))

	// A reload leaves the host copy, whose weights come back with the next patch.
	testenv.Must(t, errors.Join(r.Reload(r.ctx, dir+"/checkpoints/4"), r.Patch(r.ctx, 3)))
	if got := r.sim.Tensors(); got["often"][0] != 3 || got["seldom"][0] != 1 || r.sim.Weights() != dir+"/checkpoints/3" {
		t.Errorf("%s has %v", r.sim.Weights(), got)
	}
	testenv.Must(t, r.StartPatches(r.ctx, dir+"/patches"))
	refused(2, "patch 3 already")
	refused(5, "no such file")
	if err := r.generate("sim", ""); err == nil || !strings.Contains(err.Error(), "half a load") {
		t.Errorf("after a failed patch, a request gave %v", err)
	}
}
