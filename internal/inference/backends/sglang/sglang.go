// Package sglang is the kind of server that speaks the protocol of SGLang 1.0.1.
// It samples through OpenAI's routes, and has control routes of its own, which
// need an admin key. It knows nothing of other replicas.
package sglang

import (
	"context"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/memroll/memroll/internal/inference/backends/chat"
	"github.com/memroll/memroll/internal/inference/backends/completions"
	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/platform/fault"
)

const owner = "sglang"

// Kind samples token ids, and loads weights.
var Kind = llm.Kind{
	API: llm.Tokens, Owner: owner,
	NewSampler: func(conn *client.Server) llm.Sampler { return completions.NewSampler(conn, dialect) },
	NewLoader:  func(conn *client.Server) llm.Loader { return loader{conn} },
	NewLister:  func(conn *client.Server) client.Lister { return &lister{conn: conn} },
}

// ChatKind samples from messages.
var ChatKind = llm.Kind{
	API: llm.Chat, Owner: owner,
	NewSampler: func(conn *client.Server) llm.Sampler { return chat.NewSampler(conn, dialect) },
}

var dialect = llm.Dialect{Fields: fields, Read: read, Refusal: refusal}

func fields(r *llm.Request, models client.Models) map[string]any {
	fields := r.Fields()
	delete(fields, "return_weight_versions") // every reply has them
	fields["model"] = modelField(r.Model, models)
	if r.Sampling.TopK <= 0 {
		fields["top_k"] = -1
	}
	// One would bias the sample away from the logprobs reported.
	fields["watermark"] = map[string]bool{"enabled": false}
	return fields
}

// modelField asks for any name but the base model's as an adapter. SGLang takes
// what follows a colon for an adapter, and answers every other name, known or
// not, from the base weights.
func modelField(name string, models client.Models) string {
	if severalBases(models) {
		return name
	}
	// SGLang allows a colon only in a URI, and reads that as an adapter once a reload has renamed the model.
	base, _, _ := strings.Cut(baseOf(models).ID, "://")
	if name == baseOf(models).ID {
		return base
	}
	return base + ":" + name
}

// forgedStop ends a reply whose last token SGLang could not sample, and replaced with a stop token.
const forgedStop = "NaN happened"

func read(data []byte, reply *llm.Reply) error {
	var own struct {
		Choices []struct {
			Stop any `json:"matched_stop"`
		} `json:"choices"`
		// Its weight_version is only that of the last token.
		Metadata struct {
			Spans []struct {
				Label string `json:"version"`
			} `json:"weight_versions"`
		} `json:"metadata"`
	}
	if err := json.Unmarshal(data, &own, client.Lenient); err != nil {
		return client.Unreadable(err)
	}
	for _, choice := range own.Choices {
		if choice.Stop == forgedStop {
			return fault.Errorf(fault.Transient, "the server could not sample a token, as after logits that are NaN; check its weights and --dtype")
		}
	}
	for _, span := range own.Metadata.Spans {
		reply.Labels = append(reply.Labels, span.Label)
	}
	return nil
}

// refusal tells a missing adapter from a bad request, as SGLang gives both a 400.
func refusal(ctx context.Context, conn *client.Server, model string) error {
	known, err := conn.KnownModels(ctx)
	if err != nil || model == baseOf(known).ID {
		return err
	}
	models, err := conn.Models(ctx)
	if _, listed := models.Find(model); listed || err != nil {
		return err
	}
	return conn.At("", fault.Errorf(fault.Fatal, "the model %q is not served; check the model's name", model))
}
