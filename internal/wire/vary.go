package wire

import (
	"maps"
	"reflect"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/rollout"
	"github.com/memroll/memroll/store"
	"github.com/memroll/memroll/trajectory"
)

// Variant is a rig's policy under other settings.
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

// Vary returns r's policy with the seed, environment, sampling and chat frame
// of c, on r's pool and through its API. If assets is nil they are r's, except
// for files that c names and r's settings do not.
func (r *Rig) Vary(c config.Config, assets *Assets, embedder store.Embedder) (*Variant, error) {
	c.Policy.API = r.Config.Policy.API
	if assets == nil {
		a, err := r.assetsFor(&c)
		if err != nil {
			return nil, err
		}
		assets = &a
	}
	p, err := r.promptsFor(&c, *assets, embedder)
	if err != nil {
		return nil, err
	}
	varied := Rig{Config: c, Log: r.Log, Prompts: p, Policy: r.Policy, ContextTokens: r.ContextTokens}
	if n := c.Policy.ContextTokens; n > 0 && (varied.ContextTokens == 0 || n < varied.ContextTokens) {
		varied.ContextTokens = n
	}
	v := &Variant{Options: varied.EngineOptions(), Tokenizer: p.Tokenizer, Web: r.tools, Origin: r.Weights.Origin}
	if c.Policy.ChatTemplate != noChatTemplate {
		f, err := p.Tokenizer.Frame("", p.TemplateArgs)
		if err != nil {
			return nil, err
		}
		v.Frame = frameToSend(f, c.Policy)
	}
	v.Digest = promptsDigest(p.Tokenizer.Hash(), p.frame, r.usedTemplates(assets.Templates))
	return v, nil
}

// usedTemplates leaves out that of web tasks if r cannot play them.
func (r *Rig) usedTemplates(all map[string]string) map[string]string {
	used := maps.Clone(all)
	if !r.Config.Web.On() {
		delete(used, string(trajectory.PhaseAct))
	}
	return used
}

func (r *Rig) assetsFor(c *config.Config) (a Assets, err error) {
	a = r.Assets
	if c.Env.Templates != r.Config.Env.Templates || c.Env.Prompts != r.Config.Env.Prompts {
		if a.Templates, err = readTemplates(c.Env); err != nil {
			return a, fault.Inputf("env.templates: %w", err)
		}
	}
	if c.Policy.ChatTemplate != r.Config.Policy.ChatTemplate {
		a.ChatTemplate, err = readChatTemplate(c.Policy.ChatTemplate)
	}
	return a, err
}

// promptsFor is [NewPrompts], but shares r's tokenizer if it is the same.
func (r *Rig) promptsFor(c *config.Config, a Assets, embedder store.Embedder) (_ *Prompts, err error) {
	if len(a.Tokenizer.Tokenizer) == 0 {
		a.Tokenizer = r.Assets.Tokenizer
	}
	if a.ChatTemplate != r.Assets.ChatTemplate || c.Policy.Thinking != r.Config.Policy.Thinking || !reflect.DeepEqual(a.Tokenizer, r.Assets.Tokenizer) {
		return NewPromptsWith(c, a, embedder, r.tools)
	}
	p := &Prompts{Assets: a, Tokenizer: r.Tokenizer, TemplateArgs: r.TemplateArgs, tools: r.tools}
	p.Env, err = p.envFor(c, embedder)
	return p, err
}
