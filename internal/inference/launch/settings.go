// Package launch starts model servers on this machine and keeps them running. It
// finds the GPUs and the programs, and knows nothing of what a server is asked.
package launch

import (
	"slices"
	"strings"
	"time"

	"github.com/memroll/memroll/internal/inference/placement"
	"github.com/memroll/memroll/internal/platform/fault"
)

// The values of launch.server.
const (
	Auto   = "auto"
	VLLM   = "vllm"
	SGLang = "sglang"
	Local  = "local"
)

// Settings is the section launch.
type Settings struct {
	Server       string        `yaml:"server" default:"auto" in:"auto vllm sglang local" help:"auto is vLLM, or else SGLang, where there are GPUs, and otherwise the local server"`
	Python       string        `yaml:"python" kind:"path" help:"the environment that has vLLM or SGLang, or its python; empty looks on PATH, then beside the trainer"`
	Args         []string      `yaml:"args" kind:"name" help:"further arguments for each replica, after memroll's own"`
	Embedder     string        `yaml:"embedder" kind:"name" fixed:"run" help:"embedder.model for a command that starts its policy and names no embedder"`
	StartTimeout time.Duration `yaml:"start_timeout" default:"30m" help:"for a server to download and load its model"`
	Restarts     int           `yaml:"restarts" default:"3" min:"0" help:"of one server within an hour; one more death stops the command"`

	placement.Settings `yaml:",inline"`
}

// Check refuses arguments that would move a server, or show a secret to every
// user of the machine and to every reader of config.yaml.
func (s Settings) Check() error {
	for _, arg := range s.Args {
		flag, _, _ := strings.Cut(strings.ReplaceAll(arg, "_", "-"), "=")
		switch {
		case slices.Contains([]string{"--host", "--port", "--uds"}, flag):
			return fault.Inputf("launch.args has %s, but each server gets a free port on loopback; to choose the address, start it yourself and name it with --policy", flag)
		case slices.Contains([]string{"--api-key", "--admin-api-key", "--hf-token"}, flag):
			return fault.Inputf("launch.args has %s, which other users could read; servers inherit variables such as HF_TOKEN; for one with a key, start it yourself and name it with --policy", flag)
		}
	}
	return nil
}
