package wire

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference"
	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/store"
)

// templatePlace matches how text/template begins an error.
var templatePlace = regexp.MustCompile(`^(.*?)template: (\w+):(\d+)`)

// Prompts is what turns a task into ids, with no server involved.
type Prompts struct {
	Assets    Assets
	Tokenizer *tokenizer.Tokenizer
	Env       *env.Env
	// TemplateArgs are the chat template's switches.
	TemplateArgs map[string]any
	frame        env.Frame
	// templateFrame is frame as the chat template gave it, which is what a run pins.
	templateFrame     env.Frame
	chatOpensThinking bool
	tools             env.Tools
}

// NewPrompts builds the environment that c and a describe. It can measure web
// tasks, but not play them.
func NewPrompts(c *config.Config, a Assets, embedder store.Embedder) (*Prompts, error) {
	return NewPromptsWith(c, a, embedder, unconnected{})
}

// NewPromptsWith is [NewPrompts] with tools, which may be nil.
func NewPromptsWith(c *config.Config, a Assets, embedder store.Embedder, tools env.Tools) (*Prompts, error) {
	p := &Prompts{Assets: a, tools: tools}
	var err error
	if p.Tokenizer, err = tokenizer.New(a.Tokenizer); err != nil {
		return nil, err
	}
	if a.ChatTemplate != "" {
		if p.Tokenizer, err = p.Tokenizer.WithChatTemplate(a.ChatTemplate); err != nil {
			return nil, fault.Inputf("%s: %w", c.Policy.ChatTemplate, err)
		}
	}
	if c.Policy.Thinking != "auto" {
		p.TemplateArgs = map[string]any{"enable_thinking": c.Policy.Thinking == "on"}
	}
	p.Env, err = p.envFor(c, embedder)
	return p, err
}

// envFor builds the environment from p's tokenizer and templates, and notes its frame.
func (p *Prompts) envFor(c *config.Config, embedder store.Embedder) (*env.Env, error) {
	parts := env.Parts{Tokenizer: p.Tokenizer, Embedder: embedder, Tools: p.tools, Templates: p.Assets.Templates}
	chat := c.Policy.API == inference.APIChat
	if c.Policy.ChatTemplate != noChatTemplate {
		parts.Frame = func(system string) (env.Frame, error) {
			f, err := p.Tokenizer.Frame(system, p.TemplateArgs)
			switch {
			case errors.Is(err, tokenizer.ErrNoChatTemplate):
				return env.Frame{}, fmt.Errorf("the tokenizer from %s has no chat template; set policy.chat_template to a Jinja file, or to none for bare prompts", p.Assets.Tokenizer.Source)
			case err != nil && p.Assets.ChatTemplate != "":
				return env.Frame{}, fmt.Errorf("%s: %w", c.Policy.ChatTemplate, err)
			case err != nil:
				return env.Frame{}, fmt.Errorf("tokenizer %s: %w", p.Assets.Tokenizer.Source, err)
			}
			p.frame, p.templateFrame, p.chatOpensThinking = frameToSend(f, c.Policy), env.Frame(f), chat && f.OpensThinking
			return p.frame, nil
		}
	}
	rules := c.Env.Config
	rules.QueryInstruction = c.QueryInstruction()
	e, err := env.New(rules, parts)
	if m := templatePlace.FindStringSubmatch(fmt.Sprint(err)); m != nil && c.Env.Templates != "" {
		file := filepath.Join(c.Env.Templates, m[2]+".tmpl")
		return nil, fault.Inputf("%s%s:%s%s", m[1], file, m[3], strings.TrimPrefix(err.Error(), m[0]))
	}
	return e, fault.Input(err)
}

// frameToSend fits the chat template's frame to the policy's settings.
func frameToSend(f tokenizer.Frame, policy inference.PolicySettings) env.Frame {
	switch {
	case policy.API == inference.APIChat:
		// A chat server applies a template of its own, and may return the reply
		// without the thinking that ours would open.
		f.OpensThinking = false
	case policy.Thinking == "off":
		f = f.WithoutThinking()
	}
	return env.Frame(f)
}
