package systems

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/platform/thinking"
	"github.com/memroll/memroll/trainer_bridge"
	"github.com/memroll/memroll/trajectory"
)

// clerk is the policy as it does a system's bookkeeping, under systems.calls.
type clerk struct {
	*model
	// thinks says that a reply may begin with thinking, which needs all of the budget.
	thinks  bool
	schemas bool
}

// retryTemperature is the least for a call that is tried again.
const retryTemperature = 0.7

func newClerk(policy *model, c *config.Config) (*clerk, error) {
	v, calls := *policy.Variant, c.Systems.Calls
	v.Request.Sampling = trainer_bridge.Sampling{Temperature: calls.Temperature, MaxTokens: calls.MaxTokens}
	v.Request.TemplateArgs = nil
	v.Request.AnyTemperature = true // a hosted reasoning model takes only its own
	k := &clerk{model: &model{&v, policy.dialect}, thinks: calls.Thinking == "on"}
	if v.Frame != (env.Frame{}) {
		if err := k.setThinking(calls.Thinking); err != nil {
			return nil, err
		}
	}
	// A schema binds the first token, and so would forbid the thinking that was asked for.
	k.schemas = calls.Schema != "off" && (!k.thinks || calls.Thinking == "off")
	return k, nil
}

func (k *clerk) setThinking(mode string) error {
	args := map[string]map[string]any{"auto": nil, "on": {"enable_thinking": true}, "off": {"enable_thinking": false}}
	frames := map[string]env.Frame{}
	for _, name := range []string{"auto", "on", "off"} {
		f, err := k.Tokenizer.Frame("", args[name])
		if err != nil {
			return err
		}
		frames[name] = env.Frame(f)
	}
	// Some chat servers refuse the switch, so it is sent only where it does something.
	if frames["on"] != frames["off"] {
		k.Request.TemplateArgs = args[mode]
	}
	k.Frame = frames[mode]
	if mode == "off" && k.Chat == nil {
		k.Frame = env.Frame(tokenizer.Frame(k.Frame).WithoutThinking())
	}
	k.thinks = k.thinks || k.Frame.OpensThinking || frames[mode] != frames["off"]
	// A chat server may keep the thinking to itself.
	k.Frame.OpensThinking = k.Frame.OpensThinking && k.Chat == nil
	return nil
}

// asker returns the model for a kind's own calls in one attempt.
func (p *parts) asker(a memsys.Attempt) ask.Model {
	if p.clerk == nil {
		panic("a kind that asks must give its prompts")
	}
	return asker{p.clerk, a}
}

type asker struct {
	*clerk
	attempt memsys.Attempt
}

func (a asker) Ask(ctx context.Context, c ask.Call) (ask.Reply, error) {
	v := *a.Variant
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
	reply, _, err := (&model{&v, a.dialect}).inquire(ctx, inquiry{
		attempt: a.attempt, step: int(binary.BigEndian.Uint64(sum[:]) | 1<<63),
		prompt: func([]memsys.Unit) ask.Prompt { return c.Prompt },
	})
	if err != nil {
		return ask.Reply{}, classify(ctx, fmt.Errorf("%s: %w", c.Stage, err))
	}
	return ask.Reply{Text: withoutThinking(reply.Text, a.Frame.OpensThinking, a.thinks), Cut: reply.FinishReason == trajectory.FinishLength}, nil
}

// withoutThinking removes only a block that begins the reply, as the rest may
// quote a document that spells the tags.
func withoutThinking(reply string, opened, thinks bool) string {
	unseenStart := thinks && thinking.Ends(reply) && !json.Valid([]byte(reply))
	_, rest := thinking.Split(reply, opened || unseenStart)
	return rest
}
