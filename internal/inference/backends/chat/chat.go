// Package chat is the kind of server that speaks OpenAI's chat protocol: hosted
// models, llama.cpp, Ollama and vLLM among others. Its replies have no token
// ids, so they serve for evaluation and for judging, and not for training.
package chat

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"

	openai "github.com/sashabaranov/go-openai"
	"golang.org/x/sync/semaphore"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/platform/thinking"
	"github.com/memroll/memroll/trajectory"
)

// Kind has no loader, since OpenAI's protocol has no routes for weights.
var Kind = llm.Kind{API: llm.Chat, NewSampler: func(conn *client.Server) llm.Sampler { return NewSampler(conn, llm.Dialect{Fields: fieldsOf}) }}

const route = "/v1/chat/completions"

type sampler struct {
	conn    *client.Server
	dialect llm.Dialect

	lengths  sync.Map            // model → its context length, where only FindContext tells
	checking *semaphore.Weighted // guards whole
	whole    map[string]wholePrompts
}

// NewSampler makes no request.
func NewSampler(conn *client.Server, dialect llm.Dialect) llm.Sampler {
	return &sampler{conn: conn, dialect: dialect, checking: semaphore.NewWeighted(1), whole: map[string]wholePrompts{}}
}

// Sample puts reasoning that the server returns apart first in the text, as a closed <think> block.
func (s *sampler) Sample(ctx context.Context, r llm.Request) (llm.Reply, error) {
	reply, err := s.sampleWhole(ctx, r)
	if reply.FinishReason != trajectory.FinishLength {
		return reply.Reply, err
	}
	// The prompt alone filled the context. A judge's empty reply has rules of its own.
	if reply.Text == "" && reply.PromptTokens > 0 && reply.written == 0 {
		return llm.Reply{}, s.conn.At(route, llm.Capped(0, r.Sampling.MaxTokens))
	}
	// The reply shows no sign of a block that the server's template opened.
	if r.OpensThinking && !thinking.Ends(reply.Text) {
		reply.Text = "<think>" + reply.Text
	}
	return reply.Reply, nil
}

// sampleWhole returns a reply that no limit of the server's has touched.
func (s *sampler) sampleWhole(ctx context.Context, r llm.Request) (countedReply, error) {
	reply, err := s.negotiate(ctx, r)
	if err == nil {
		err = s.checkReadWhole(ctx, r, reply)
	}
	if err != nil {
		return countedReply{}, err
	}
	// Without a count, no token is shorter than a byte. Servers' counts differ by a few markers.
	written, allowed := cmp.Or(reply.written, len(reply.Text)), r.Sampling.MaxTokens
	if reply.FinishReason == trajectory.FinishLength && written > 0 && written < allowed-min(8, allowed/4) {
		return countedReply{}, s.conn.At(route, llm.Capped(written, allowed))
	}
	return reply, nil
}

// likeVLLM reports whether a server takes vLLM's own request fields.
func likeVLLM(models client.Models) bool {
	return slices.ContainsFunc(models, func(m client.Model) bool {
		return m.Owner == "vllm" || m.Owner == "llamacpp" || m.MaxLen > 0
	})
}

// negotiate sends r with the fields that the server takes.
func (s *sampler) negotiate(ctx context.Context, r llm.Request) (countedReply, error) {
	models, err := s.conn.KnownModels(ctx)
	if err != nil {
		return countedReply{}, err
	}
	reply, err := client.Negotiate(ctx, s.conn, offer(&r, s.fields(&r, models)), func(without []string, probe bool) (countedReply, error) {
		r := r
		if probe {
			r.System, r.User, r.Schema, r.Sampling.MaxTokens = "", "Say OK.", nil, min(r.Sampling.MaxTokens, 64)
		}
		fields := s.fields(&r, models)
		if slices.Contains(without, "max_tokens") {
			fields["max_completion_tokens"] = r.Sampling.MaxTokens
		}
		fields["messages"], fields["stream"] = messages(&r), false
		return client.Fetch(ctx, s.conn, client.Call{Route: route, Body: client.Object(fields, without...)}, s.decode)
	})
	return reply, s.dialect.Explain(ctx, s.conn, r.Model, err)
}

func (s *sampler) fields(r *llm.Request, models client.Models) map[string]any {
	fields := s.dialect.Fields(r, models)
	if len(r.TemplateArgs) > 0 {
		fields["chat_template_kwargs"] = r.TemplateArgs
	}
	return fields
}

func (s *sampler) decode(data []byte) (countedReply, error) {
	reply, err := decodeReply(data)
	if err == nil {
		reply.Reply, err = s.dialect.Finish(data, reply.Reply)
	}
	return reply, err
}

// offer sorts fields. A sampling setting is needed, unless it is neutral.
// A schema has its own rules; see [llm.Server.Sample].
func offer(r *llm.Request, fields map[string]any) client.Offer {
	o := client.Offer{Renamed: "max_tokens", Needed: map[string]float64{}}
	for _, p := range r.Params() {
		if p.Value != p.Neutral && (p.Name != "temperature" || !r.AnyTemperature) {
			o.Needed[p.Name] = p.Neutral
		}
	}
	for _, field := range slices.Sorted(maps.Keys(fields)) {
		if _, needed := o.Needed[field]; !needed && !slices.Contains([]string{"model", o.Renamed, "response_format"}, field) {
			o.Optional = append(o.Optional, field)
		}
	}
	// Some servers take a field, but not each of its values.
	o.Form = client.Form{Route: route, Model: r.Model, Fields: fmt.Sprint(o.Optional, r.Params(), r.TemplateArgs, fields["seed"].(int64) > math.MaxInt32)}
	return o
}

// fieldsOf leaves neutral values out unless the server is like vLLM: other
// servers refuse fields that they do not know. go-openai's own request type
// cannot say a temperature of 0, or any field of vLLM's.
func fieldsOf(r *llm.Request, models client.Models) map[string]any {
	fields := r.Fields()
	if likeVLLM(models) {
		return fields
	}
	for _, p := range r.Params() {
		if p.Value == p.Neutral && p.Name != "temperature" {
			delete(fields, p.Name)
		}
	}
	for _, own := range []string{"skip_special_tokens", "return_weight_versions", "cache_salt"} {
		delete(fields, own)
	}
	return fields
}

func messages(r *llm.Request) []openai.ChatCompletionMessage {
	all := []openai.ChatCompletionMessage{
		{Role: openai.ChatMessageRoleSystem, Content: r.System},
		{Role: openai.ChatMessageRoleUser, Content: r.User},
	}
	if r.System == "" {
		return all[1:]
	}
	return all
}
