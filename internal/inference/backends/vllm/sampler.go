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

// labelsField is the only optional one. All others make a sample fit to train on.
const labelsField = "return_weight_versions"

func (s sampler) Sample(ctx context.Context, r llm.Request) (reply llm.Reply, err error) {
	err = s.conn.Negotiate(ctx, client.Offer{
		Form: client.Form{Route: completionsRoute}, Optional: []string{labelsField},
		Send: func(without []string, probe bool) (err error) {
			r := r
			if probe {
				r.PromptIDs, r.Schema, r.Sampling.MaxTokens = r.PromptIDs[:1], nil, 1
				_, err = s.send(ctx, &r, len(without) == 0)
				return err
			}
			reply, err = s.send(ctx, &r, len(without) == 0)
			return err
		},
	})
	return reply, err
}

var requestBuffers client.BufferPool

func (s sampler) send(ctx context.Context, r *llm.Request, labels bool) (reply llm.Reply, err error) {
	models, err := s.conn.KnownModels(ctx)
	if err != nil {
		return reply, err
	}
	buffer := requestBuffers.Get()
	buffer.Grow(7*len(r.PromptIDs) + 1024)
	body, prompt := encodeRequest(buffer.AvailableBuffer(), r, labels, models.OwnedBy("vllm"))
	err = s.conn.Do(ctx, client.Call{
		Route: completionsRoute, Body: body, Hint: "check the URL, or use --api chat",
		Read: func(data []byte) (err error) {
			reply, err = decodeReply(data, r, prompt)
			return err
		},
		// The echo of the prompt proves that net/http has finished with the body.
		Release: func() { requestBuffers.Put(buffer) },
	})
	return reply, err
}

// encodeRequest appends the request to b. prompt is the part of body that
// holds the array of ids.
func encodeRequest(b []byte, r *llm.Request, labels, watermarks bool) (body, prompt []byte) {
	fields := r.Fields()
	fields["logprobs"], fields["return_token_ids"] = r.Alternatives, true
	if !labels {
		delete(fields, labelsField)
	}
	if watermarks { // one would bias the sample away from the logprobs reported
		fields["watermarking"] = false
	}
	if len(r.StopTokenIDs) > 0 {
		fields["stop_token_ids"] = r.StopTokenIDs
	}
	head := client.Object(fields)
	b = append(append(b, head[:len(head)-1]...), `,"prompt":`...)
	start := len(b)
	b = append(client.AppendIDs(b, r.PromptIDs), '}')
	return b, b[start : len(b)-1]
}
