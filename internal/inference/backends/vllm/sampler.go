// Package vllm is the kind of server that speaks vLLM's protocol, as
// `memroll-trainer serve` also does: token ids on /v1/completions, and the
// control routes of its development mode. It knows nothing of other replicas.
package vllm

import (
	"context"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/llm"
)

// Kind takes any server that no other kind recognises.
var Kind = llm.Kind{
	API:        llm.Tokens,
	NewSampler: func(conn *client.Server) llm.Sampler { return sampler{conn} },
	NewLoader:  func(conn *client.Server) llm.Loader { return loader{conn} },
}

const completionsRoute = "/v1/completions"

type sampler struct{ conn *client.Server }

// Only one field is optional. All others make a sample fit to train on.
var offer = client.Offer{Form: client.Form{Route: completionsRoute}, Optional: []string{"return_weight_versions"}}

var requestBuffers client.BufferPool

func (s sampler) Sample(ctx context.Context, r llm.Request) (llm.Reply, error) {
	models, err := s.conn.KnownModels(ctx)
	if err != nil {
		return llm.Reply{}, err
	}
	return client.Negotiate(ctx, s.conn, offer, func(without []string, probe bool) (llm.Reply, error) {
		r := r
		if probe {
			r.PromptIDs, r.Schema, r.Sampling.MaxTokens = r.PromptIDs[:1], nil, 1
		}
		buffer := requestBuffers.Get()
		buffer.Grow(7*len(r.PromptIDs) + 1024)
		body, prompt := encodeRequest(buffer.AvailableBuffer(), &r, without, models.OwnedBy("vllm"))
		c := client.Call{Route: completionsRoute, Body: body, Hint: "check the URL, or use --api chat"}
		// The echo of the prompt proves that net/http has finished with the body.
		c.Release = func() { requestBuffers.Put(buffer) }
		return client.Fetch(ctx, s.conn, c, func(data []byte) (llm.Reply, error) { return decodeReply(data, &r, prompt) })
	})
}

// encodeRequest appends the request to b. prompt is the part of body that
// holds the array of ids.
func encodeRequest(b []byte, r *llm.Request, without []string, watermarks bool) (body, prompt []byte) {
	fields := r.Fields()
	fields["logprobs"], fields["return_token_ids"] = r.Alternatives, true
	if watermarks { // one would bias the sample away from the logprobs reported
		fields["watermarking"] = false
	}
	if len(r.StopTokenIDs) > 0 {
		fields["stop_token_ids"] = r.StopTokenIDs
	}
	head := client.Object(fields, without...)
	b = append(append(b, head[:len(head)-1]...), `,"prompt":`...)
	start := len(b)
	b = append(client.AppendIDs(b, r.PromptIDs), '}')
	return b, b[start : len(b)-1]
}
