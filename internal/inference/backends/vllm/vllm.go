// Package vllm is the kind of server that speaks vLLM's protocol, as
// `memroll-trainer serve` also does: token ids on /v1/completions, and the
// control routes of its development mode. It knows nothing of other replicas.
package vllm

import (
	"github.com/memroll/memroll/internal/inference/backends/completions"
	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/llm"
)

// Kind takes any server that no other kind recognises.
var Kind = llm.Kind{
	API: llm.Tokens,
	NewSampler: func(conn *client.Server) llm.Sampler {
		return completions.NewSampler(conn, llm.Dialect{Fields: fields})
	},
	NewLoader: func(conn *client.Server) llm.Loader { return loader{conn} },
}

func fields(r *llm.Request, models client.Models) map[string]any {
	fields := r.Fields()
	if models.OwnedBy("vllm") { // a watermark would bias the sample away from the logprobs reported
		fields["watermarking"] = false
	}
	return fields
}
