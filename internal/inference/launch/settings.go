// Package launch starts model servers on this machine and keeps them running. It
// finds the GPUs and the programs, and knows nothing of what a server is asked.
package launch

import (
	"time"

	"github.com/memroll/memroll/internal/inference/placement"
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
