//go:build unix

package launch_test

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/inference/launch"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/testkit/testenv"
)

const (
	alike = `echo '0, GPU-aa11, H100, 81559, 4, Disabled
1, GPU-aa22, H100, 81559, 1000, Disabled
2, GPU-bb33, H100, 81559, 0, Disabled'`
	mixed = `echo '0, GPU-aa11, T400, 4096, 0, [N/A]
1, GPU-bb22, RTX 4090, 24564, 0, [N/A]'`
	divided = `case $1 in
-L) echo 'GPU 0: A100-SXM4-80GB (UUID: GPU-aa11)
  MIG 3g.40gb     Device  0: (UUID: MIG-c1)
  MIG 1g.10gb+me  Device  1: (UUID: MIG-c2)
GPU 1: A100-SXM4-80GB (UUID: GPU-bb22)';;
*) echo '0, GPU-aa11, A100, [Insufficient Permissions], [Insufficient Permissions], Enabled
1, GPU-bb22, A100, 81920, 0, Disabled';;
esac`
	noDriver = "echo it cannot reach the driver; exit 9"
	unset    = "(unset)"
)

// programs returns a folder of shell scripts, by their paths. An empty one is left out.
func programs(t *testing.T, scripts map[string]string) string {
	dir := t.TempDir()
	for name, script := range scripts {
		if script != "" {
			testenv.Must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o777))
			testenv.Must(t, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+script+"\n"), 0o777))
		}
	}
	return dir
}

func setVisible(t *testing.T, visible string) {
	t.Setenv("CUDA_VISIBLE_DEVICES", visible)
	if visible == unset {
		os.Unsetenv("CUDA_VISIBLE_DEVICES")
	}
}

func TestTheGPUsAreThoseThatCUDAWouldShow(t *testing.T) {
	for _, c := range []struct{ smi, visible, order, want string }{
		{smi: alike, visible: unset, want: "0 85.5-0.0, 1 85.5-1.0, 2 85.5-0.0"},
		{smi: alike, visible: "2, 0", want: "2 85.5-0.0, 0 85.5-0.0"},
		{smi: alike, visible: "1,-1,2", want: "1 85.5-1.0"},
		{smi: alike, visible: "GPU-bb33,GPU-aa2", want: "2 85.5-0.0, 1 85.5-1.0"},
		{smi: noDriver, visible: ""},
		{smi: noDriver, visible: "-1"},
		{smi: noDriver, visible: "NoDevFiles"},
		{visible: "0"},
		{smi: alike, visible: "0,3", want: "refused: CUDA_VISIBLE_DEVICES has 3, which names 0 of"},
		{smi: alike, visible: "GPU-aa", want: "refused: CUDA_VISIBLE_DEVICES has GPU-aa, which names 2 of"},
		{smi: alike, visible: "0,GPU-aa11", want: "refused: CUDA_VISIBLE_DEVICES names GPU GPU-aa11 twice"},
		{smi: mixed, visible: "0", want: "refused: this machine's GPUs differ"},
		{smi: mixed, visible: "1", order: "PCI_BUS_ID", want: "1 25.8-0.0"},
		{smi: mixed, visible: "GPU-bb22", want: "1 25.8-0.0"},
		{smi: divided, visible: unset, want: "MIG-c1 40.0-0.0, MIG-c2 10.0-0.0, 1 85.9-0.0"},
		{smi: divided, visible: "MIG-c2", want: "MIG-c2 10.0-0.0"},
		{smi: "echo '0, GPU-a, GB10, [N/A], [N/A], [N/A]'", visible: unset, want: "failed: nvidia-smi does not give the memory of GPU 0"},
		{smi: noDriver, visible: unset, want: "failed: nvidia-smi failed (exit status 9): it cannot reach the driver"},
	} {
		t.Setenv("PATH", programs(t, map[string]string{"nvidia-smi": c.smi}))
		t.Setenv("CUDA_DEVICE_ORDER", c.order)
		setVisible(t, c.visible)
		gpus, err := launch.GPUs(t.Context())
		var each []string
		for _, g := range gpus {
			each = append(each, fmt.Sprintf("%s %v-%v", g.ID, g.Memory, g.Used))
		}
		if got := outcome(strings.Join(each, ", "), err); got != c.want && (err == nil || c.want == "" || !strings.HasPrefix(got, c.want)) {
			t.Errorf("with %q: got %q, want %q", c.visible, got, c.want)
		}
	}
}

func outcome(result string, err error) string {
	switch {
	case fault.IsInput(err):
		return "refused: " + err.Error()
	case err != nil:
		return "failed: " + err.Error()
	}
	return result
}

func TestTheServerIsChosenByWhatTheMachineHas(t *testing.T) {
	for _, c := range []struct {
		smi, installed, server, python string
		needsGPUs                      bool
		want, warning                  string
	}{
		{installed: "path/vllm", want: "local trainer/python"},
		{smi: alike, installed: "path/sglang trainer/vllm", want: "vllm trainer/vllm"},
		{smi: alike, installed: "path/sglang", want: "sglang path/sglang"},
		{smi: alike, installed: "path/sglang path/vllm", server: "sglang", want: "sglang path/sglang"},
		{smi: alike, installed: "path/vllm", server: "local", want: "local trainer/python"},
		{smi: alike, installed: "path/vllm own/bin/sglang", python: "own", want: "sglang own/bin/sglang"},
		{smi: alike, installed: "own/bin/python own/bin/vllm", python: "own/bin/python", want: "vllm own/bin/vllm"},
		{smi: alike, want: "local trainer/python", warning: "pip install vllm"},
		{smi: noDriver, installed: "path/vllm", want: "local trainer/python", warning: "cannot reach the driver"},
		{smi: noDriver, needsGPUs: true, want: "failed: nvidia-smi failed"},
		{smi: alike, needsGPUs: true, want: "refused: this machine has GPUs, but no program vllm or sglang"},
		{smi: alike, installed: "path/vllm own/bin/python", python: "own", want: "refused: this machine has GPUs, but no program vllm or sglang is in own"},
		{smi: alike, installed: "path/vllm", python: "gone", want: "refused: launch.python: stat gone"},
		{installed: "path/vllm", server: "vllm", want: "refused: launch.server is vllm, but no GPU"},
	} {
		scripts := map[string]string{"path/nvidia-smi": c.smi}
		for name := range strings.FieldsSeq(c.installed) {
			scripts[name] = ":"
		}
		dir := programs(t, scripts)
		t.Chdir(dir)
		t.Setenv("PATH", filepath.Join(dir, "path"))
		t.Setenv("MEMROLL_PYTHON", filepath.Join(dir, "trainer", "python"))
		setVisible(t, unset)
		var stderr strings.Builder
		s := launch.Settings{Server: c.server, Python: c.python}
		if s.Server == "" {
			s.Server = launch.Auto
		}
		p, err := launch.Find(t.Context(), s, c.needsGPUs, slog.New(slog.NewTextHandler(&stderr, nil)))
		got := outcome("", err)
		if err == nil {
			got = p.Kind + " " + strings.TrimPrefix(p.Command(nil, nil).Path, dir+"/")
		}
		if !strings.HasPrefix(got, c.want) || !strings.Contains(stderr.String(), c.warning) || c.warning == "" && stderr.Len() > 0 {
			t.Errorf("%+v: got %q\n%s", c, got, &stderr)
		}
	}
}

func TestAServerGetsItsOwnToolsAndNoneOfTheUsersPortsOrKeys(t *testing.T) {
	own := programs(t, map[string]string{"vllm": ":"})
	t.Setenv("PATH", programs(t, map[string]string{"nvidia-smi": alike}))
	setVisible(t, "1,2")
	for name, value := range map[string]string{"VLLM_API_KEY": "k", "VLLM_PORT": "1", "no_proxy": ".lab", "HF_TOKEN": "t"} {
		t.Setenv(name, value)
	}
	p, err := launch.Find(t.Context(), launch.Settings{Server: launch.Auto, Python: own}, false, nil)
	testenv.Must(t, err)
	variables := p.Command(nil, []string{"CUDA_VISIBLE_DEVICES=2"}).Environ()
	for variable, want := range map[string]bool{
		"CUDA_VISIBLE_DEVICES=2": true, launch.DeviceOrder: true, "no_proxy=.lab,127.0.0.1": true, "HF_TOKEN=t": true, "PATH=" + own + ":" + os.Getenv("PATH"): true,
		"CUDA_VISIBLE_DEVICES=1,2": false, "VLLM_API_KEY=k": false, "VLLM_PORT=1": false,
	} {
		if slices.Contains(variables, variable) != want {
			t.Errorf("%s is passed on: %v", variable, !want)
		}
	}
}

func TestArgumentsMayNotMoveAServerOrHoldASecret(t *testing.T) {
	for arg, refused := range map[string]bool{"--host=0.0.0.0": true, "--port": true, "--api_key=hunter2": true, "--hf-token": true, "--enforce-eager": false} {
		err := launch.Settings{Args: []string{arg}}.Check()
		if fault.IsInput(err) != refused || refused && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", arg, err)
		}
	}
}
