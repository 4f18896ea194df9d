package wire

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/env/registry"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/thinking"
	"github.com/memroll/memroll/internal/rollout"
	"github.com/memroll/memroll/store"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// Prompts is what turns a task into ids, with no server involved.
type Prompts struct {
	Assets    Assets
	Tokenizer *tokenizer.Tokenizer

	config config.Config
	hooks  Hooks
	// offline can measure tasks, but not play them.
	offline *env.Env
	// templateFrame is the frame as the chat template gave it, which is what a run pins.
	templateFrame tokenizer.Frame
}

// ReadPrompts is [NewPrompts] for the files that c names, with the tokenizer from source.
func ReadPrompts(ctx context.Context, c *config.Config, source string) (*Prompts, error) {
	a, err := ReadAssets(ctx, c, source)
	if err != nil {
		return nil, err
	}
	return NewPrompts(c, a)
}

// NewPrompts returns the prompts that c and a describe, and checks that they render.
func NewPrompts(c *config.Config, a Assets) (*Prompts, error) {
	t, err := tokenizer.New(a.Tokenizer)
	if err != nil {
		return nil, err
	}
	if a.ChatTemplate != "" {
		t, err = t.WithChatTemplate(a.ChatTemplate)
		if err != nil {
			return nil, fault.Inputf("%s: %w", c.Policy.ChatTemplate, err)
		}
	}
	return newPrompts(c, a, t)
}

// templatePlace matches how text/template begins an error.
var templatePlace = regexp.MustCompile(`^(.*?)template: (\w+):(\d+)`)

func newPrompts(c *config.Config, a Assets, t *tokenizer.Tokenizer) (_ *Prompts, err error) {
	type unconnected struct{ env.Tools }
	p := &Prompts{config: *c, Assets: a, Tokenizer: t}
	parts := env.Parts{Tokenizer: t, Embedder: embed.Lexical(1), Tools: unconnected{}, Environments: registry.Kinds(), Templates: a.Templates}
	if c.Policy.ChatTemplate != noChatTemplate {
		parts.Frame = func(system string) (_ env.Frame, err error) {
			p.templateFrame, err = p.frame(system)
			return p.toSend(p.templateFrame), err
		}
	}
	rules := c.Env.Config
	rules.QueryInstruction = c.QueryInstruction()
	p.offline, err = env.New(rules, parts)
	if m := templatePlace.FindStringSubmatch(fmt.Sprint(err)); m != nil && c.Env.Templates != "" {
		file := filepath.Join(c.Env.Templates, m[2]+".tmpl")
		err = fmt.Errorf("%s%s:%s%s", m[1], file, m[3], strings.TrimPrefix(err.Error(), m[0]))
	}
	if err != nil {
		return nil, fault.Input(err)
	}
	return p, nil
}

// Environment returns the environment that has these prompts. tools may be nil.
func (p *Prompts) Environment(embedder store.Embedder, tools env.Tools) *env.Env {
	return p.offline.With(embedder, tools)
}

// frame renders the chat template, and says in an error where that came from.
func (p *Prompts) frame(system string) (tokenizer.Frame, error) {
	f, err := p.Tokenizer.Frame(system, llm.ThinkingArgs(p.config.Policy.Thinking))
	switch {
	case errors.Is(err, tokenizer.ErrNoChatTemplate):
		err = fmt.Errorf("the tokenizer from %s has no chat template; set policy.chat_template to a Jinja file, or to none for bare prompts", p.Assets.Tokenizer.Source)
	case err != nil && p.Assets.ChatTemplate != "":
		err = fmt.Errorf("%s: %w", p.config.Policy.ChatTemplate, err)
	case err != nil:
		err = fmt.Errorf("tokenizer %s: %w", p.Assets.Tokenizer.Source, err)
	}
	return f, err
}

// toSend fits the chat template's frame to the policy's settings.
func (p *Prompts) toSend(f tokenizer.Frame) env.Frame {
	switch {
	case !p.config.Policy.API.HasIDs():
		// A chat server applies a template of its own, and may return the reply
		// without the thinking that ours would open.
		f.OpensThinking = false
	case p.config.Policy.Thinking == "off":
		f = f.WithoutThinking()
	}
	return env.Frame(f)
}

// EndThinking returns the text with which a completion that does not think
// begins: nothing, unless the prompts open a think block.
func (p *Prompts) EndThinking() string { return thinking.Closing(p.toSend(p.templateFrame).After) }

// usedTemplates leaves out that of web tasks if they cannot be played. It leaves
// out the default "play" unless a class is played, as stored digests lack it.
func (p *Prompts) usedTemplates(web bool) map[string]string {
	used := maps.Clone(p.Assets.Templates)
	if !web {
		delete(used, string(trajectory.PhaseAct))
	}
	play := string(trajectory.PhasePlay)
	if p.config.Env.Module == "" && used[play] == env.DefaultTemplates()[play] {
		delete(used, play)
	}
	return used
}

// Measure returns the size of a task's episodes.
func (p *Prompts) Measure(t task.Task) (env.Size, error) {
	prepared, err := p.offline.Prepare(t.View())
	if err != nil {
		return env.Size{}, fault.Input(err)
	}
	size, err := prepared.Size()
	return size, fault.Input(err)
}

// Fit compares a task's prompts, and a completion, with a context of the given
// length. It is an error if they do not fit even with an empty memory.
func Fit(taskID string, size env.Size, completion, context int) (warning string, err error) {
	switch {
	case context == 0:
		return "the server does not give its context length, so prompts cannot be budgeted; set policy.context_tokens", nil
	case size.Longest+completion > context:
		return "", fault.Inputf("task %s has a prompt of %d tokens, which with sampling.max_tokens %d does not fit the context of %d; lower env.chunk_tokens or sampling.max_tokens, or %s",
			taskID, size.Longest, completion, context, rollout.LongerContext)
	case size.LongestFull+completion > context:
		return fmt.Sprintf("with a full memory, prompt and completion can take about %d tokens and the context has %d; such a step gets a shorter completion, and a trajectory whose memory fills the context ends there",
			size.LongestFull+completion, context), nil
	}
	return "", nil
}
