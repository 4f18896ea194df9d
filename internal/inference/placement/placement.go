// Package placement works out, from a model's config.json and the GPUs' memory,
// where each server and the trainer go, how much each may take, and their command
// lines. It is arithmetic: it reads no file and starts nothing.
package placement

import (
	"fmt"
	"math"
	"strconv"
)

// Bytes is an amount of memory or disk. It is always shown in GB of 10^9 bytes.
type Bytes int64

// The units. A card that is sold as 80 GB has at least 80 * GB.
const (
	GB  Bytes = 1e9
	MiB Bytes = 1 << 20
)

func (b Bytes) String() string { return fmt.Sprintf("%.1f", float64(b)/float64(GB)) }

// MarshalJSON writes a number of GB.
func (b Bytes) MarshalJSON() ([]byte, error) {
	return strconv.AppendFloat(nil, math.Round(float64(b)/1e7)/100, 'f', -1, 64), nil
}

// Kind is the program that serves models.
type Kind string

// The kinds.
const (
	VLLM   Kind = "vllm"
	SGLang Kind = "sglang"
)

// GPU is one card.
type GPU struct {
	// ID is its name in CUDA_VISIBLE_DEVICES.
	ID   string
	Name string
	// Used is the part of Memory that other programs hold.
	Memory, Used Bytes
}

// Settings are the user's own choices, in the section launch.
type Settings struct {
	Replicas       int     `yaml:"replicas" min:"0" max:"1024" help:"of the policy; 0 is as many as there are GPUs for"`
	TensorParallel int     `yaml:"tensor_parallel" min:"0" max:"1024" help:"GPUs of each replica; 0 is the plan's choice"`
	MemoryShare    float64 `yaml:"memory_share" min:"0" max:"1" help:"of a GPU, for a replica's weights, work and cache; 0 is all that is left"`
}

// Request is what a command wants to run, and on what.
type Request struct {
	Kind Kind
	GPUs []GPU
	// HostMemory is 0 if it is not known.
	HostMemory Bytes
	Settings   Settings

	// Policy is the zero value if it is served elsewhere, and only the embedder is wanted.
	Policy Model
	// ServedAs is the policy's name on its servers, if that is not Policy.Name.
	ServedAs string
	Embedder *Model
	// Context is the user's choice, or 0.
	Context int
	Step    Step

	// Reload says that the replicas will load checkpoints of full weights.
	Reload bool
	// AdapterRank is the highest of the adapters that they will load.
	AdapterRank int
	// Training is the zero value unless On. It implies Reload or AdapterRank.
	Training Training
}

// Step bounds the tokens of one step's prompt and completion.
type Step struct{ Chunk, RestOfPrompt, Completion int }

// Training is the part of a request that only `grpo train` has.
type Training struct {
	On bool
	// Elsewhere says that the trainer takes none of these GPUs.
	Elsewhere bool
	Colocated bool
	Staleness int
	// Processes and MicroBatchTokens are the user's choices, or 0.
	Processes, MicroBatchTokens int
	LoRARank                    int
	FP32, KeepActivations       bool
	// Reference says that the loss needs the starting model.
	Reference bool
	// Checkpoints is the most that are on the disk at once.
	Checkpoints int
}

// Plan is a request that fits.
type Plan struct {
	Kind       Kind     `json:"server"`
	Model      string   `json:"model"`
	Parameters int64    `json:"parameters"`
	Context    int      `json:"context_tokens"`
	Embedder   *Server  `json:"embedder,omitempty"`
	Replicas   []Server `json:"replicas"`
	Trainer    *Trainer `json:"trainer,omitempty"`
	Cards      []Card   `json:"gpus"`
	HostMemory Bytes    `json:"host_memory_gb"`
	// Disk is for the run folder's weights and optimizer state.
	Disk  Bytes    `json:"disk_gb"`
	Notes []string `json:"notes,omitempty"`
}

// Server is a replica of the policy, or the embedder.
type Server struct {
	Model string   `json:"model"`
	GPUs  []string `json:"gpus"`
	// Share is the part of each of its GPUs that Weights, Work and Cache add up to.
	Share       float64 `json:"memory_share"`
	Weights     Bytes   `json:"weights_gb"`
	Work        Bytes   `json:"work_gb"`
	Cache       Bytes   `json:"cache_gb"`
	CacheTokens int     `json:"cache_tokens"`
	// Context is 0 for the model's own.
	Context int `json:"context_tokens,omitempty"`

	kind  Kind
	needs needs
}

// needs are what a server must be able to do, beyond sampling.
type needs struct {
	embed, reload, patches, sleep, bf16 bool
	adapterRank                         int
	servedAs                            string
}

// Trainer has one process on each of its GPUs.
type Trainer struct {
	GPUs             []string `json:"gpus"`
	MicroBatchTokens int      `json:"micro_batch_tokens"`
}

// Card says what is on one GPU.
type Card struct {
	ID     string `json:"id"`
	Memory Bytes  `json:"memory_gb"`
	// Sampling is all the time, unless the servers sleep during Training.
	Sampling Uses `json:"sampling"`
	Training Uses `json:"training,omitempty"`
}

// Use is one term of a sum.
type Use struct {
	By     string `json:"by"`
	Amount Bytes  `json:"gb"`
}

// Uses are the terms of a sum.
type Uses []Use

// Total returns the sum.
func (u Uses) Total() (total Bytes) {
	for _, use := range u {
		total += use.Amount
	}
	return total
}
