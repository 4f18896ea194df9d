// Package llm is the seam for a kind of model server: the requests and replies
// that all kinds share, and the two interfaces that a kind implements, [Sampler]
// and [Loader]. It knows no kind; package backends has the table of them.
package llm

import (
	"context"
	"fmt"

	"github.com/memroll/memroll/internal/inference/client"
)

// A Kind is one protocol for sampling and, optionally, for loading weights.
type Kind struct {
	// API is the value of policy.api that it serves.
	API API
	// Owner is the owned_by under which a server of this kind lists its models.
	// A kind with no Owner takes the servers that no other kind recognises.
	Owner string
	// These make no request. NewLoader may be nil, and so may NewLister, which needs an Owner.
	NewSampler func(*client.Server) Sampler
	NewLoader  func(*client.Server) Loader
	NewLister  func(*client.Server) client.Lister
}

// An API is the form in which prompts and completions travel.
type API string

// The values of policy.api.
const (
	Tokens API = "tokens"
	Chat   API = "chat"
)

// HasIDs reports whether a prompt is token ids, and a reply has ids and logprobs
// to train on. Otherwise a prompt is messages, to which the server applies its own template.
func (a API) HasIDs() bool { return a != Chat }

// A Sampler writes completions. It is safe for concurrent use.
type Sampler interface {
	// Sample returns a whole completion of the whole prompt, or an error. A
	// reply with ids must have passed [Reply.Check].
	Sample(ctx context.Context, r Request) (Reply, error)
}

// A Loader replaces a server's full weights. Package weights decides the order
// of the calls, and checks by the label that one process saw them all.
//
// Every call may be repeated after a lost reply. If the server lacks a route,
// the error wraps [client.ErrNoRoute].
type Loader interface {
	// Label names the weights being served: "default" or "" until SetLabel. A
	// server that restarts forgets it, which shows that it has lost the weights too.
	Label(ctx context.Context) (string, error)
	SetLabel(ctx context.Context, label string) error

	// Pause returns once no request runs, and lets none run until Resume. The
	// caller has none in flight.
	Pause(ctx context.Context) error
	// Paused is also true of a server that sleeps.
	Paused(ctx context.Context) (bool, error)
	Resume(ctx context.Context) error

	// Reload gives a paused server the checkpoint at path, as the server sees it.
	Reload(ctx context.Context, path string) error
	// ResetCache empties the prefix cache, which a Reload may leave as it was.
	ResetCache(ctx context.Context) error
}

// An AdapterLoader is a [Loader] that also takes LoRA adapters while it serves.
type AdapterLoader interface {
	// LoadAdapter returns once the server lists the adapter at path under name.
	LoadAdapter(ctx context.Context, name, path string) error
	// UnloadAdapter is no error for an adapter that is not there.
	UnloadAdapter(ctx context.Context, name string) error
	// CheckAdapters says, without changing anything, why the server would not
	// take an adapter of that rank. A rank of 0 is unknown.
	CheckAdapters(ctx context.Context, rank int) error
}

// A Sleeper is a [Loader] that can also lend its GPU to the trainer.
type Sleeper interface {
	// Sleep frees the GPU. It parks the weights in host memory, or discards
	// them until the next Reload.
	Sleep(ctx context.Context, discard bool) error
	// Wake takes back a part of the GPU's memory.
	Wake(ctx context.Context, part Memory) error
	// CheckSleep says, without changing anything, why Sleep would not free the GPU.
	CheckSleep(ctx context.Context, discard bool) error
}

// Memory is a part of what a server keeps on its GPU.
type Memory string

// The parts that can be woken.
const (
	AllMemory    Memory = ""
	WeightMemory Memory = "weights"
	CacheMemory  Memory = "kv_cache"
)

// A Freezer is a [Loader] whose requests can outlast a change of weights. It is
// used only if [Reply.Labels] names all the weights that wrote a reply.
type Freezer interface {
	// Freeze is Pause without the wait: requests stop where they are and lose
	// their KV cache, and go on after Resume. No other call ends or resumes them.
	// If the error is [client.Refused], nothing has changed.
	Freeze(ctx context.Context) error
}

// A Patcher is a [Loader] that also takes only the weights that changed, as
// files in vLLM's format sparse_disk/1.
type Patcher interface {
	// CheckPatches says, without changing anything, why the server takes none.
	CheckPatches(ctx context.Context) error
	// StartPatches makes the checkpoint of the last Reload number 0. The patches
	// that follow it will be in dir, as the server sees it, named by [PatchName].
	StartPatches(ctx context.Context, dir string) error
	// Patch is Reload by way of the patches up to number. After an error the
	// weights are unusable. The error may be a [PatchedAlready].
	Patch(ctx context.Context, number int64) error
	// Checksum differs whenever a bit of the weights does.
	Checksum(ctx context.Context) (string, error)
}

// PatchName is the name of a patch's file.
func PatchName(number int64) string { return fmt.Sprintf("patch-%012d.safetensors", number) }

// PatchedAlready is the error of a process that has taken patches up to this
// number, and takes no lower one even after StartPatches.
type PatchedAlready int64

func (n PatchedAlready) Error() string { return fmt.Sprintf("it has taken patch %d already", int64(n)) }

// An Inspector is a [Loader] that also answers the checks made before a run.
type Inspector interface {
	// Tokenize returns the server's ids for text, with nothing added around it.
	Tokenize(ctx context.Context, model, text string) ([]int32, error)
	// OutputLimit returns the server's own cap on every completion, or 0.
	OutputLimit(ctx context.Context) (int, error)
}

// A ContextFinder is a [Sampler] for servers that do not list their context length.
type ContextFinder interface {
	// FindContext returns the length, or 0. It is called after a first request.
	FindContext(ctx context.Context, model string) int
}
