package vllm

import (
	"context"
	"crypto/sha256"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/platform/fault"
)

const patchHint = `start vLLM with VLLM_RELOAD_MODE=direct and --weight-transfer-config '{"backend":"sparse_disk"}'`

func (l loader) CheckPatches(ctx context.Context) error {
	flags, err := l.flags(ctx)
	switch {
	case err != nil:
		return err
	case max(flags.Parallel.Tensor, flags.Parallel.Pipeline) > 1:
		// Once one worker has refused a patch, vLLM reads the others' answers one call late, and so can miss a failed load.
		return fault.Errorf(fault.Fatal, "it splits the model over several GPUs")
	case flags.Transfer.Backend != "sparse_disk":
		return fault.Errorf(fault.Fatal, "it was not started to take patches; %s", patchHint)
	}
	return nil
}

// StartPatches always gives the base 0, since a process refuses any other than
// its first. vLLM reads the checkpoint again at the next patch.
func (l loader) StartPatches(ctx context.Context, dir string) error {
	return l.transfer(ctx, "/init_weight_transfer_engine", map[string]any{"init_info": map[string]any{"patch_dir": dir, "base_version": 0}})
}

var patchedAlready = regexp.MustCompile(`has applied version (\d+)`)

// Patch repeats its three calls together, as vLLM refuses a second start or finish.
func (l loader) Patch(ctx context.Context, number int64) error {
	start := func(ctx context.Context) error { return l.transfer(ctx, "/start_weight_update", map[string]any{}) }
	finish := func(ctx context.Context) error { return l.transfer(ctx, "/finish_weight_update", map[string]any{}) }
	return l.conn.Retry(ctx, "/update_weights", func(ctx context.Context) error {
		err := start(ctx)
		if err != nil && strings.Contains(err.Error(), "already active") {
			_ = finish(ctx) // it ends the update that was left open, even if it fails
			err = start(ctx)
		}
		if err == nil {
			err = l.transfer(ctx, "/update_weights", map[string]any{"update_info": map[string]int64{"version": number}})
		}
		if err == nil {
			return finish(ctx)
		}
		if match := patchedAlready.FindStringSubmatch(err.Error()); match != nil {
			n, _ := strconv.ParseInt(match[1], 10, 32)
			return fault.Errorf(fault.Fatal, "%w", llm.PatchedAlready(n))
		}
		return err
	})
}

func (l loader) transfer(ctx context.Context, route string, fields map[string]any) error {
	return l.conn.Do(ctx, client.Call{Route: route, Body: client.Object(fields), Hint: patchHint})
}

func (l loader) Checksum(ctx context.Context) (string, error) {
	var result struct{ Checksums map[string]string }
	body := client.Object(map[string]any{"action": "checksum"})
	err := l.conn.Do(ctx, client.Call{Route: "/weight_checker", Body: body, Hint: devHint, Read: client.Into(&result)})
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, result.Checksums))), err // a map prints in order
}
