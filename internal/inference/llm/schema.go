package llm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/memroll/memroll/internal/inference/client"
)

// What is known of how a server takes schemas.
const (
	schemasUnrefused = iota
	schemasSomeRefused
	schemasAllRefused
)

// PlainSchema is one that any server with schemas takes.
const PlainSchema = `{"type":"object","properties":{"ok":{"type":"boolean"}},"required":["ok"],"additionalProperties":false}`

// sampleBySchema sends r, without its schema if the server refuses that. Servers
// word a refusal in many ways, so the sign of one is that the same request
// passes without the schema. A plain schema then tells whether to give up on
// all of them, so that one odd schema does not cost the others.
func (s *Server) sampleBySchema(ctx context.Context, sampler Sampler, r Request) (Reply, error) {
	if s.schemas.Load() == schemasAllRefused {
		r.Schema = nil
	}
	reply, refusal := sampler.Sample(ctx, r)
	if len(r.Schema) == 0 || !turnedDown(refusal) {
		return reply, refusal
	}
	r.Schema = nil
	reply, err := sampler.Sample(ctx, r)
	if err != nil || s.schemas.Load() != schemasUnrefused {
		return reply, err
	}
	r.Schema, r.Sampling.MaxTokens = json.RawMessage(PlainSchema), min(r.Sampling.MaxTokens, 16)
	_, err = sampler.Sample(ctx, r)
	switch {
	case err == nil && s.schemas.CompareAndSwap(schemasUnrefused, schemasSomeRefused):
		reply.Notice = fmt.Sprintf("a server refuses some JSON schemas, so those requests are sent again without: %v", refusal)
	case turnedDown(err) && s.schemas.CompareAndSwap(schemasUnrefused, schemasAllRefused):
		reply.Notice = fmt.Sprintf("a server refuses JSON schemas, so it is asked without them from now on: %v", refusal)
	}
	return reply, nil
}

func turnedDown(err error) bool {
	e, ok := errors.AsType[*client.Error](err)
	return client.Refused(err) || ok && e.Status == http.StatusNotImplemented
}
