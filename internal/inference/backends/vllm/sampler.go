// Package vllm is the kind of server that speaks vLLM's protocol, as
// `memroll-trainer serve` also does: token ids on /v1/completions, and the
// control routes of its development mode. It knows nothing of other replicas.
package vllm

import (
	"context"
	"encoding/json"
	"strconv"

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

// Every other field is needed to make a sample fit to train on.
var optionalFields = []string{"return_weight_versions"}

func (s sampler) Sample(ctx context.Context, r llm.Request) (reply llm.Reply, err error) {
	err = s.conn.Negotiate(ctx, client.Offer{
		Form: client.Form{Route: completionsRoute}, Optional: optionalFields,
		Send: func(without []string, probe bool) (err error) {
			r := r
			if probe {
				r.PromptIDs, r.Schema, r.Sampling.MaxTokens = r.PromptIDs[:1], nil, 1
			}
			reply, err = s.send(ctx, &r, len(without) == 0)
			return err
		},
	})
	if err != nil {
		return llm.Reply{}, err
	}
	return reply, nil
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
	b = appendString(append(b, `{"model":`...), r.Model)
	b = strconv.AppendInt(append(b, `,"max_tokens":`...), int64(r.Sampling.MaxTokens), 10)
	for _, p := range r.Params() {
		b = append(append(append(b, `,"`...), p.Name...), `":`...)
		b = strconv.AppendFloat(b, p.Value, 'f', -1, 64)
	}
	b = strconv.AppendInt(append(b, `,"seed":`...), r.SafeSeed(), 10)
	b = strconv.AppendInt(append(b, `,"logprobs":`...), int64(r.Alternatives), 10)
	b = append(b, `,"return_token_ids":true,"skip_special_tokens":false`...)
	if labels {
		b = append(b, `,"return_weight_versions":true`...)
	}
	if watermarks {
		// A watermark would bias the sample away from the logprobs reported.
		b = append(b, `,"watermarking":false`...)
	}
	if r.CacheSalt != "" {
		b = appendString(append(b, `,"cache_salt":`...), r.SafeSalt())
	}
	if len(r.StopTokenIDs) > 0 {
		b = client.AppendIDs(append(b, `,"stop_token_ids":`...), r.StopTokenIDs)
	}
	if len(r.Schema) > 0 {
		b = append(append(b, `,"response_format":`...), r.ResponseFormat()...)
	}
	b = append(b, `,"prompt":`...)
	start := len(b)
	b = append(client.AppendIDs(b, r.PromptIDs), '}')
	return b, b[start : len(b)-1]
}

func appendString(b []byte, s string) []byte {
	quoted, _ := json.Marshal(s) // cannot fail for a string
	return append(b, quoted...)
}
