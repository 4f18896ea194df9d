package rig

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/fault"
	"github.com/memroll/memroll/internal/textfile"
	"github.com/memroll/memroll/internal/tokenizer"
	"github.com/memroll/memroll/store"
)

// noChatTemplate is the value of policy.chat_template for bare prompts.
const noChatTemplate = "none"

// Assets are the contents of the files that settings name. With the settings
// they determine every prompt.
type Assets struct {
	Tokenizer    tokenizer.Files   `json:"tokenizer"`
	ChatTemplate string            `json:"chat_template,omitempty"`
	Templates    map[string]string `json:"templates"` // all of them, the built-in ones too
}

// ReadAssets reads the files that c names, with the tokenizer from source.
func ReadAssets(ctx context.Context, c *config.Config, source string) (a Assets, err error) {
	if a.Templates, err = readTemplates(c.Env.Templates); err != nil {
		return a, fault.Inputf("env.templates: %w", err)
	}
	if file := c.Policy.ChatTemplate; file != "" && file != noChatTemplate {
		if a.ChatTemplate, err = textfile.Read(file); err != nil {
			return a, fault.Inputf("policy.chat_template: %w", err)
		} else if strings.TrimSpace(a.ChatTemplate) == "" {
			return a, fault.Inputf("policy.chat_template: %s is empty", file)
		}
	}
	a.Tokenizer, err = tokenizer.Fetch(ctx, source)
	return a, err
}

var (
	misnamed = regexp.MustCompile(`(\.(tmpl|tpl|txt))+$`)
	// templatePlace matches how text/template begins an error.
	templatePlace = regexp.MustCompile(`^(.*?)template: (\w+):(\d+)`)
)

func readTemplates(dir string) (map[string]string, error) {
	templates := env.DefaultTemplates()
	if dir == "" {
		return templates, nil
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	own := map[string]string{}
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), ".tmpl"); ok && !strings.HasPrefix(name, ".") {
			if own[name], err = textfile.Read(filepath.Join(dir, entry.Name())); err != nil {
				return nil, err
			}
		}
	}
	// Such a file would leave the built-in prompt in use, unseen.
	for _, entry := range entries {
		name := misnamed.ReplaceAllString(strings.ToLower(entry.Name()), "")
		_, known := templates[name]
		if _, read := own[name]; known && !read && !entry.IsDir() {
			return nil, fmt.Errorf("%s would be ignored; name it %s.tmpl", filepath.Join(dir, entry.Name()), name)
		}
	}
	if len(own) == 0 {
		return nil, fmt.Errorf("%s holds no .tmpl file; `rollout templates DIR` writes the built-in ones to start from", dir)
	}
	maps.Copy(templates, own)
	return templates, nil
}

// Prompts is what turns a task into ids, with no server involved.
type Prompts struct {
	Assets    Assets
	Tokenizer *tokenizer.Tokenizer
	Env       *env.Env
	// TemplateArgs are the chat template's switches.
	TemplateArgs      map[string]any
	frame             env.Frame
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
	p.Env, err = p.EnvFor(c, embedder)
	return p, err
}

// EnvFor returns the environment for other env settings than p's own, with the
// same tokenizer and templates.
func (p *Prompts) EnvFor(c *config.Config, embedder store.Embedder) (*env.Env, error) {
	parts := env.Parts{Tokenizer: p.Tokenizer, Embedder: embedder, Tools: p.tools, Templates: p.Assets.Templates}
	chat := c.Policy.API == config.APIChat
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
			case chat:
				// A chat server applies a template of its own, and may return
				// the reply without the thinking that ours would open.
				if f.OpensThinking && p.Env == nil {
					p.chatOpensThinking = true
				}
				f.OpensThinking = false
			}
			if p.Env == nil {
				p.frame = env.Frame(f)
			}
			return env.Frame(f), err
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

// digest names a text's content in a list of settings.
func digest(v any) string { return fmt.Sprintf("%.6x", sha256.Sum256(fmt.Appendf(nil, "%#v", v))) }
