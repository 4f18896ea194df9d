package wire

import (
	"reflect"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/rollout"
	"github.com/memroll/memroll/store"
)

// Variant is a policy under other settings.
type Variant struct {
	rollout.Options
	Tokenizer *tokenizer.Tokenizer
	// Frame goes around a prompt that is not the environment's, and so has no
	// system message.
	Frame env.Frame
	// Web is nil without a back end.
	Web env.Tools
	// Digest names the tokenizer, the chat frame and the templates.
	Digest string
	// Origin names the folder that the servers loaded the weights from, if they say.
	Origin string
}

// Vary returns p with the seed, environment, sampling and chat frame of c, on
// p's pool and through its API. If assets is nil they are p's, except for files
// that c names and p's settings do not.
func (p Policy) Vary(c config.Config, assets *Assets, embedder store.Embedder, tools env.Tools) (*Variant, error) {
	c.Policy.API = p.config.Policy.API
	prompts, err := p.vary(&c, assets)
	if err != nil {
		return nil, err
	}
	e, err := prompts.Environment(embedder, tools)
	if err != nil {
		return nil, err
	}
	v := &Variant{
		Options: Policy{p.Replicas, prompts}.EngineOptions(e), Tokenizer: prompts.Tokenizer, Web: tools, Origin: p.Weights.Origin,
		Digest: promptsDigest(prompts.Tokenizer.Hash(), prompts.toSend(prompts.templateFrame), prompts.usedTemplates(p.config.Web.On())),
	}
	if c.Policy.ChatTemplate != noChatTemplate {
		f, err := prompts.frame("")
		if err != nil {
			return nil, err
		}
		v.Frame = prompts.toSend(f)
	}
	return v, nil
}

// vary is [NewPrompts], but shares p's tokenizer if it is the same.
func (p *Prompts) vary(c *config.Config, assets *Assets) (*Prompts, error) {
	a, err := p.assetsFor(c, assets)
	if err != nil {
		return nil, err
	}
	if len(a.Tokenizer.Tokenizer) == 0 {
		a.Tokenizer = p.Assets.Tokenizer
	}
	if a.ChatTemplate != p.Assets.ChatTemplate || !reflect.DeepEqual(a.Tokenizer, p.Assets.Tokenizer) {
		return NewPrompts(c, a)
	}
	return promptsWith(c, a, p.Tokenizer)
}

func (p *Prompts) assetsFor(c *config.Config, given *Assets) (a Assets, err error) {
	if given != nil {
		return *given, nil
	}
	a = p.Assets
	if c.Env.Templates != p.config.Env.Templates || c.Env.Prompts != p.config.Env.Prompts {
		a.Templates, err = readTemplates(c.Env)
		if err != nil {
			return a, fault.Inputf("env.templates: %w", err)
		}
	}
	if c.Policy.ChatTemplate != p.config.Policy.ChatTemplate {
		a.ChatTemplate, err = readChatTemplate(c.Policy.ChatTemplate)
	}
	return a, err
}
