// Package completions samples token ids on /v1/completions, for the kinds of
// server that return ids there. It knows a kind only by its [llm.Dialect].
package completions

import (
	"context"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/llm"
)

const route = "/v1/completions"

type sampler struct {
	conn    *client.Server
	dialect llm.Dialect
}

// NewSampler makes no request.
func NewSampler(conn *client.Server, dialect llm.Dialect) llm.Sampler { return sampler{conn, dialect} }

// Only one field is optional. All others make a sample fit to train on.
var offer = client.Offer{Form: client.Form{Route: route}, Optional: []string{"return_weight_versions"}}

var requestBuffers client.BufferPool

func (s sampler) Sample(ctx context.Context, r llm.Request) (llm.Reply, error) {
	models, err := s.conn.KnownModels(ctx)
	if err != nil {
		return llm.Reply{}, err
	}
	reply, err := client.Negotiate(ctx, s.conn, offer, func(without []string, probe bool) (llm.Reply, error) {
		r := r
		if probe {
			r.PromptIDs, r.Schema, r.Sampling.MaxTokens = r.PromptIDs[:1], nil, 1
		}
		buffer := requestBuffers.Get()
		buffer.Grow(7*len(r.PromptIDs) + 1024)
		body, prompt := encodeRequest(buffer.AvailableBuffer(), &r, s.dialect.Fields(&r, models), without)
		c := client.Call{Route: route, Body: body, Hint: "check the URL, or use --api chat"}
		// The echo of the prompt proves that net/http has finished with the body.
		c.Release = func() { requestBuffers.Put(buffer) }
		return client.Fetch(ctx, s.conn, c, func(data []byte) (llm.Reply, error) { return decodeReply(data, &r, prompt, s.dialect) })
	})
	return reply, s.dialect.Explain(ctx, s.conn, r.Model, err)
}

// encodeRequest appends the request to b. prompt is the part of body that
// holds the array of ids.
func encodeRequest(b []byte, r *llm.Request, fields map[string]any, without []string) (body, prompt []byte) {
	fields["logprobs"], fields["return_token_ids"] = r.Alternatives, true
	if len(r.StopTokenIDs) > 0 {
		fields["stop_token_ids"] = r.StopTokenIDs
	}
	head := client.Object(fields, without...)
	b = append(append(b, head[:len(head)-1]...), `,"prompt":`...)
	start := len(b)
	b = append(client.AppendIDs(b, r.PromptIDs), '}')
	return b, b[start : len(b)-1]
}
