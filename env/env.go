// Package env puts a policy with a memory into an [Environment]. Each step is a
// fresh prompt, so nothing but the memory is carried from one to the next. The
// package knows nothing of HTTP, models or gold answers.
//
// An [Env] holds the rules. [Env.Prepare] does the work that all attempts at
// one task share, and [Task.Reset] starts an attempt. An [Episode] alternates
// [Episode.Observe] and [Episode.Step] until [Episode.Done].
//
// The episode supplies the memory, its actions, the prompts and the limits, and
// is the same in every environment. Two are built in: document QA and web tasks.
// To add one, see [Kind].
package env

import (
	"errors"
	"maps"
	"slices"

	"github.com/memroll/memroll/scratchpad"
	"github.com/memroll/memroll/store"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// Tokenizer is the policy's tokenizer. It must be safe for concurrent use.
type Tokenizer interface {
	scratchpad.Tokenizer
	// Encode appends the ids of text to dst. plain lists, in order, the byte
	// ranges that are data: a special token's spelling there is ordinary text.
	Encode(dst []int32, text string, plain [][2]int) []int32
	// EncodePrefix returns the ids of text[:n], for an n such that no
	// continuation of text changes them or depends on what comes before n.
	EncodePrefix(text string, plain [][2]int) (ids []int32, n int)
}

// Frame is what a chat template puts around one user message.
type Frame struct {
	Before, After string
	// Trims says that the template strips the message of outer white space.
	Trims bool
	// OpensThinking says that After leaves a think block open.
	OpensThinking bool
}

// Parts are what an [Env] is built from, besides its rules.
type Parts struct {
	Tokenizer Tokenizer
	// Embedder must be safe for concurrent use if episodes run concurrently.
	Embedder store.Embedder
	// Tools serve web tasks. If it is nil, those are refused.
	Tools Tools
	// Environments are those that a task may name besides the built-in ones.
	Environments Kinds
	// Frame gives the chat frame for a system message, which may be empty.
	// If it is nil, prompts have no frame.
	Frame func(system string) (Frame, error)
	// Templates replace the default ones of the same name; see [DefaultTemplates].
	Templates map[string]string
}

// Env is a set of rules and prompts. It is safe for concurrent use.
type Env struct {
	config    Config
	dropped   []trajectory.Op
	tokenizer Tokenizer
	embedder  store.Embedder
	tools     Tools
	kinds     Kinds
	templates *templates
	settings  settings
	system    string
	frame     Frame
}

// New checks the rules and the templates and returns their environment.
func New(c Config, p Parts) (*Env, error) {
	if err := c.Check(); err != nil {
		return nil, err
	}
	if p.Tokenizer == nil || p.Embedder == nil {
		return nil, errors.New("an environment needs a tokenizer and an embedder")
	}
	e := &Env{config: c, dropped: c.Dropped(), tokenizer: p.Tokenizer, embedder: p.Embedder, tools: p.Tools, kinds: p.Environments}
	e.settings = e.describe()
	var err error
	e.templates, err = parseTemplates(p.Templates)
	if err != nil {
		return nil, err
	}
	e.system, err = e.templates.render("system", e.settings)
	if err != nil {
		return nil, err
	}
	if p.Frame != nil {
		e.frame, err = p.Frame(e.system)
		if err != nil {
			return nil, err
		}
	} else if e.system != "" {
		e.frame.Before = e.system + "\n\n"
	}
	return e, e.tryTemplates()
}

// With returns an environment that has the rules and prompts of e, and another
// embedder and other tools. The tools may be nil.
func (e *Env) With(embedder store.Embedder, tools Tools) *Env {
	other := *e
	other.embedder, other.tools = embedder, tools
	return &other
}

// WithKind returns an environment like e, in which the tasks that give that name are played in kind.
func (e *Env) WithKind(name string, kind Kind) *Env {
	other := *e
	other.kinds = Kinds{}
	maps.Copy(other.kinds, e.kinds)
	other.kinds[name] = kind
	return &other
}

// Check is [Kinds.Check] for the environments of e.
func (e *Env) Check(v task.View) error { return e.kinds.Check(v) }

func (e *Env) can(op trajectory.Op) bool { return !slices.Contains(e.dropped, op) }
