package wire

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/launch"
	"github.com/memroll/memroll/internal/inference/placement"
	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/textfile"
)

// Job is what a command asks of the servers that it starts.
type Job struct {
	// Model is a folder or a hub id, or empty if only the embedder is wanted. Name is what it is served as, if not that.
	Model, Name string
	Train       bool
	// Reload and AdapterRank are for a command that loads checkpoints and does not train.
	Reload      bool
	AdapterRank int
}

// PlanGPUs places a job on this machine's GPUs. It reads only each model's config.json.
func PlanGPUs(ctx context.Context, c *config.Config, job Job, kind placement.Kind, gpus []placement.GPU) (placement.Plan, error) {
	return plan(ctx, c, job, kind, gpus, launch.HostMemory(os.DirFS("/")))
}

// PlanElsewhere is [PlanGPUs] for another machine.
func PlanElsewhere(ctx context.Context, c *config.Config, job Job, kind placement.Kind, gpus []placement.GPU) (placement.Plan, error) {
	return plan(ctx, c, job, kind, gpus, 0)
}

func plan(ctx context.Context, c *config.Config, job Job, kind placement.Kind, gpus []placement.GPU, host placement.Bytes) (placement.Plan, error) {
	r := placement.Request{
		Kind: kind, GPUs: gpus, HostMemory: host, Settings: c.Launch.Settings, ServedAs: job.Name,
		Context: c.Policy.ContextTokens, Step: longestStep(c), Reload: job.Reload, AdapterRank: job.AdapterRank,
	}
	var err error
	if job.Model != "" {
		r.Policy, err = readModel(ctx, job.Model)
	}
	if name := LocalEmbedder(c); name != "" && err == nil {
		r.Embedder = new(placement.Model)
		*r.Embedder, err = readModel(ctx, name)
	}
	if err != nil {
		return placement.Plan{}, err
	}
	if job.Train {
		r.Training = training(c)
	}
	p, err := placement.Make(r)
	if err == nil && job.Train && p.Context <= c.Sampling.MaxTokens {
		err = fault.Inputf("a context of %d tokens leaves no room for a prompt beside sampling.max_tokens %d; lower that, or raise policy.context_tokens if the model allows", p.Context, c.Sampling.MaxTokens)
	}
	return p, err
}

// longestStep bounds a step from the settings alone, so that a plan needs no tasks or tokenizer.
func longestStep(c *config.Config) placement.Step {
	const templateAndQuestions, entryHeading = 2048, 8
	e := &c.Env
	memory := e.ScratchpadTokens + e.QueryTokens + e.RetrievedTokens + entryHeading*min(e.TopK, e.RetrievedTokens)
	return placement.Step{Chunk: e.ChunkTokens, RestOfPrompt: templateAndQuestions + 2*e.ChunkOverlap + memory, Completion: c.Sampling.MaxTokens}
}

func training(c *config.Config) placement.Training {
	t, colocated := &c.Trainer, c.Train.Placement == config.Colocated
	checkpoints := min(t.KeepLast, c.Train.Batches) + 2 // the best, and one being written
	if t.KeepEvery > 0 {
		checkpoints += c.Train.Batches / t.KeepEvery
	}
	return placement.Training{
		On: true, Colocated: colocated, Staleness: c.Train.MaxStaleness,
		// A colocated trainer shares these GPUs, whoever starts it.
		Elsewhere: t.Device == "cpu" || !c.Train.StartTrainer && !colocated,
		Processes: t.Processes, MicroBatchTokens: t.MicroBatchTokens, LoRARank: t.LoRARank,
		FP32: t.Precision == "fp32", KeepActivations: !t.GradientCheckpointing, Reference: t.KLCoef > 0, Checkpoints: checkpoints,
	}
}

func readModel(ctx context.Context, name string) (placement.Model, error) {
	known, isKnown := placement.Known(name)
	text, err := tokenizer.ModelConfig(ctx, name, !isKnown)
	if _, statErr := os.Stat(name); text == nil && isKnown && errors.Is(statErr, fs.ErrNotExist) {
		return known, nil
	}
	if err != nil {
		return placement.Model{}, err
	}
	file := filepath.Join(name, "config.json")
	text, err = textfile.Decode(file, text)
	if err != nil {
		return placement.Model{}, fault.Input(err)
	}
	m, err := placement.ParseModel(name, text)
	if err != nil {
		return m, fault.Inputf("%s: %w", file, err)
	}
	return m, nil
}
