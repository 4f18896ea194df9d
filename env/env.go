// Package env is the environment of a memory policy: a task is read chunk by
// chunk and its questions are then answered, with nothing but memory carried
// from step to step. In a web task the policy finds its own text to read, with
// the [Tools] that are handed in. It knows nothing of HTTP, gold answers or rewards.
//
// An [Env] holds the rules. [Env.Prepare] does the work that all attempts at
// one task share, and [Task.Reset] starts an attempt. An [Episode] alternates
// [Episode.Observe] and [Episode.Step] until [Episode.Done].
package env

import (
	"errors"
	"slices"

	"github.com/memroll/memroll/scratchpad"
	"github.com/memroll/memroll/store"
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

// Parts are what an environment is built from, besides its rules.
type Parts struct {
	Tokenizer Tokenizer
	// Embedder must be safe for concurrent use if episodes run concurrently.
	Embedder store.Embedder
	// Tools serve web tasks. If it is nil, those are refused.
	Tools Tools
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
	e := &Env{config: c, dropped: c.Dropped(), tokenizer: p.Tokenizer, embedder: p.Embedder, tools: p.Tools}
	e.settings = e.describe()
	var err error
	if e.templates, err = parseTemplates(p.Templates); err != nil {
		return nil, err
	}
	if e.system, err = e.templates.render("system", e.settings); err != nil {
		return nil, err
	}
	if p.Frame != nil {
		if e.frame, err = p.Frame(e.system); err != nil {
			return nil, err
		}
	} else if e.system != "" {
		e.frame.Before = e.system + "\n\n"
	}
	return e, e.tryTemplates()
}

func (e *Env) can(op trajectory.Op) bool { return !slices.Contains(e.dropped, op) }
