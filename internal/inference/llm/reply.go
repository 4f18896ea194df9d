package llm

import (
	"math"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/trainer_bridge"
	"github.com/memroll/memroll/trajectory"
)

// A Reply is one completion. An API with messages leaves IDs and Logprobs empty.
type Reply struct {
	Text         string
	FinishReason string // "stop" or "length"
	// With these types, a null in a server's JSON cannot pass for a 0.
	IDs      client.IDs
	Logprobs client.Floats
	// Alternatives are the logprobs of the likeliest first tokens, in any order,
	// if the request asked for them and the server shows them.
	Alternatives []float64
	// CachedTokens of the prompt were in the prefix cache; nil if the server does not say.
	CachedTokens *int
	// PromptTokens is the server's count of a prompt of messages, or 0.
	PromptTokens int
	// Labels are those of the weights that wrote it, in order: more than one if
	// they changed meanwhile, and none if the server does not say.
	Labels []string
	// Notice is for the user. The first reply after a schema was refused has one.
	Notice string
}

const (
	needsIDs = "training needs vLLM, SGLang or `memroll-trainer serve`; for evaluation, use --api chat"
	// NeedsContext is the advice for a server whose context is too short.
	NeedsContext = "give the server a longer context (vLLM's --max-model-len, SGLang's --context-length, llama.cpp's --ctx-size, Ollama's OLLAMA_CONTEXT_LENGTH)"

	// vLLM writes this for a token that had no chance.
	logprobFloor = -9999
)

// ErrLogits is the error of a server whose logprobs are not probabilities.
var ErrLogits = fault.Errorf(fault.Fatal, "the server returns logits in place of logprobs; start it with --logprobs-mode processed_logprobs")

// Check refuses a reply to request that could not be trained on. IDs and Logprobs
// are nil if the server sent none. Call it in [client.Call.Read], so that a
// spoilt reply is asked for again.
func (r *Reply) Check(request *Request) error {
	written, allowed := len(r.IDs), request.Sampling.MaxTokens
	switch {
	case r.FinishReason != trajectory.FinishStop && r.FinishReason != trajectory.FinishLength:
		return Unfinished(r.FinishReason)
	case r.IDs == nil:
		return fault.Errorf(fault.Fatal, "the reply has no token ids, so the server ignores the request for them; %s", needsIDs)
	case r.Logprobs == nil:
		return fault.Errorf(fault.Fatal, "the reply has no logprobs; %s", needsIDs)
	case written != len(r.Logprobs):
		return fault.Errorf(fault.Transient, "the reply has %d token ids but %d logprobs", written, len(r.Logprobs))
	case written == 0:
		return fault.Errorf(fault.Transient, "the reply has no tokens, not even the one that ended it")
	case written > allowed:
		return fault.Errorf(fault.Transient, "the reply has %d tokens, and at most %d were asked for", written, allowed)
	case r.FinishReason == trajectory.FinishLength && written < allowed:
		return Capped(written, allowed)
	}
	for i, p := range r.Logprobs {
		switch {
		case r.IDs[i] < 0:
			return fault.Errorf(fault.Transient, "token %d of the reply has the negative id %d", i, r.IDs[i])
		case math.IsNaN(float64(p)):
			return fault.Errorf(fault.Transient, "token %d of the reply has a null logprob", i)
		case p <= logprobFloor:
			return fault.Errorf(fault.Transient, "token %d of the reply has the logprob %v, so it could not have been sampled", i, p)
		case p > trainer_bridge.MaxLogprob:
			return ErrLogits
		}
	}
	return nil
}

// Unfinished is the error of a completion that the server ended for a reason of its own.
func Unfinished(reason string) error {
	return fault.Errorf(fault.Transient, "the server did not finish the completion (finish_reason %q)", reason)
}

// Capped is the error of a completion that the server's settings cut short.
// Scoring it would blame the model for them.
func Capped(written, allowed int) error {
	return fault.Errorf(fault.Isolated, "the server's own cap ended the reply at %d tokens, short of the %d that max_tokens allows; "+
		"lift its limit on output (vLLM's --generation-config vllm, SGLang's SGLANG_MAX_NEW_TOKENS_LIMIT, llama.cpp's --n-predict), or %s", written, allowed, NeedsContext)
}
