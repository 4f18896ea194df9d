package wire

import (
	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/store"
)

// Vary returns p with the seed, environment, sampling and chat frame of c, on
// p's pool and through its API. Its templates are p's, except for files that c
// names and p's settings do not.
func (p Policy) Vary(c config.Config, embedder store.Embedder, tools env.Tools) (*ask.Client, error) {
	c.Policy.API = p.config.Policy.API
	prompts, err := p.vary(&c)
	if err != nil {
		return nil, err
	}
	e, err := prompts.newEnv(embedder, tools, &prompts.templateFrame)
	if err != nil {
		return nil, err
	}
	v := &ask.Client{
		Options: Policy{p.Replicas, prompts}.EngineOptions(e), Tokenizer: prompts.Tokenizer, Dialect: c.Env.Dialect,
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

// vary returns unchecked prompts for c, which share p's tokenizer if it is the same.
func (p *Prompts) vary(c *config.Config) (_ *Prompts, err error) {
	a := p.Assets
	if c.Env.Templates != p.config.Env.Templates || c.Env.Prompts != p.config.Env.Prompts {
		a.Templates, err = readTemplates(c.Env)
		if err != nil {
			return nil, fault.Inputf("env.templates: %w", err)
		}
	}
	if c.Policy.ChatTemplate != p.config.Policy.ChatTemplate {
		a.ChatTemplate, err = readChatTemplate(c.Policy.ChatTemplate)
		if err != nil {
			return nil, err
		}
	}
	if a.ChatTemplate != p.Assets.ChatTemplate {
		return NewPrompts(c, a)
	}
	return unchecked(c, a, p.Tokenizer), nil
}
