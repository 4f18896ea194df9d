package ask

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/platform/thinking"
	"github.com/memroll/memroll/trainer_bridge"
	"github.com/memroll/memroll/trajectory"
)

// Settings is systems.calls: how the policy is asked to do a system's bookkeeping, such as
// extracting facts. Nothing under sampling applies to those calls.
type Settings struct {
	Temperature float64 `yaml:"temperature" min:"0" max:"2" help:"an unusable reply is retried at 0.7 or more" v1:""`
	MaxTokens   int     `yaml:"max_tokens" default:"4096" min:"1" max:"1000000" help:"in one reply, with its thinking" v1:""`
	Thinking    string  `yaml:"thinking" default:"off" in:"on off auto" help:"with thinking, no schema is sent" v1:""`
	Schema      string  `yaml:"schema" default:"auto" in:"auto off" help:"auto holds JSON replies to a schema, where the server can" v1:""`
}

// Caller is the policy as it does a system's bookkeeping, under [Settings].
type Caller struct {
	client Client
	// thinks says that a reply may begin with thinking, which needs all of the budget.
	thinks  bool
	schemas bool
}

// retryTemperature is the least for a call that is tried again.
const retryTemperature = 0.7

// NewCaller leaves the policy as it is.
func NewCaller(policy *Client, calls Settings) (*Caller, error) {
	k := &Caller{client: *policy, thinks: calls.Thinking == "on"}
	request := &k.client.Request
	request.Sampling = trainer_bridge.Sampling{Temperature: calls.Temperature, MaxTokens: calls.MaxTokens}
	request.TemplateArgs = nil
	request.AnyTemperature = true // a hosted reasoning model takes only its own
	if policy.Frame != (env.Frame{}) {
		if err := k.setThinking(calls.Thinking); err != nil {
			return nil, err
		}
	}
	// A schema binds the first token, and so would forbid the thinking that was asked for.
	k.schemas = calls.Schema != "off" && (!k.thinks || calls.Thinking == "off")
	return k, nil
}

func (k *Caller) setThinking(mode string) error {
	m := &k.client
	frames := map[string]env.Frame{}
	for _, name := range []string{"auto", "on", "off"} {
		f, err := m.Tokenizer.Frame("", llm.ThinkingArgs(name))
		if err != nil {
			return err
		}
		frames[name] = env.Frame(f)
	}
	// Some chat servers refuse the switch, so it is sent only where it does something.
	if frames["on"] != frames["off"] {
		m.Request.TemplateArgs = llm.ThinkingArgs(mode)
	}
	m.Frame = frames[mode]
	if mode == "off" && m.Chat == nil {
		m.Frame = env.Frame(tokenizer.Frame(m.Frame).WithoutThinking())
	}
	k.thinks = k.thinks || m.Frame.OpensThinking || frames[mode] != frames["off"]
	// A chat server may keep the thinking to itself.
	m.Frame.OpensThinking = m.Frame.OpensThinking && m.Chat == nil
	return nil
}

// For returns the model for one attempt's calls.
func (k *Caller) For(a memsys.Attempt) Model { return attemptCaller{k, a} }

type attemptCaller struct {
	*Caller
	attempt memsys.Attempt
}

func (a attemptCaller) Ask(ctx context.Context, c Call) (Reply, error) {
	v := a.client
	sampling := &v.Request.Sampling
	if c.MaxTokens > 0 && !a.thinks {
		// The last try may have been cut off.
		sampling.MaxTokens = min(sampling.MaxTokens, c.MaxTokens*(1+c.Try))
	}
	if c.Try > 0 {
		sampling.Temperature = max(sampling.Temperature, retryTemperature)
	}
	if a.schemas {
		v.Request.Schema = c.Schema
	}
	sum := sha256.Sum256(fmt.Appendln(nil, c.Try, c.Prompt))
	reply, err := v.Complete(ctx, a.attempt, int(binary.BigEndian.Uint64(sum[:])|1<<63), c.Prompt)
	if err != nil {
		return Reply{}, memsys.Classify(ctx, fmt.Errorf("%s: %w", c.Stage, err))
	}
	return Reply{Text: withoutThinking(reply.Text, v.Frame.OpensThinking, a.thinks), Cut: reply.FinishReason == trajectory.FinishLength}, nil
}

// withoutThinking removes only a block that begins the reply, as the rest may
// quote a document that spells the tags.
func withoutThinking(reply string, opened, thinks bool) string {
	unseenStart := thinks && thinking.Ends(reply) && !json.Valid([]byte(reply))
	_, rest := thinking.Split(reply, opened || unseenStart)
	return rest
}
