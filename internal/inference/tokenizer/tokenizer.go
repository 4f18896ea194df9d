// Package tokenizer encodes text as Hugging Face does with a byte-level BPE
// tokenizer.json, and renders its chat template. What it cannot reproduce
// exactly it refuses, by name, when it loads. It knows nothing of prompts or
// of servers.
package tokenizer

import (
	"context"
	"fmt"

	"github.com/memroll/memroll/internal/platform/fault"
)

// A Tokenizer is safe for concurrent use.
type Tokenizer struct {
	chat             chatTemplate
	rawTokens        *trie // added tokens that are matched before normalization
	nfc              *nfc  // nil if there is no normalizer
	normalizedTokens *trie // added tokens that are matched after it
	splitter         splitter
	bpe              bpe
	vocabulary       vocabulary
}

// Load is [Fetch], then [New].
func Load(ctx context.Context, source string) (*Tokenizer, error) {
	files, err := Fetch(ctx, source)
	if err != nil {
		return nil, err
	}
	return New(files)
}

// New builds a tokenizer from its files. Every error is a [fault.Input].
func New(files Files) (*Tokenizer, error) {
	t, err := build(files)
	if err != nil && files.Source != "" {
		err = fmt.Errorf("tokenizer %s: %w", files.Source, err)
	}
	return t, fault.Input(err)
}

func build(files Files) (*Tokenizer, error) {
	cfg, err := parseConfig(files)
	if err != nil {
		return nil, err
	}
	spec, err := parseSpec(files.Tokenizer)
	if err != nil {
		return nil, err
	}
	t := &Tokenizer{chat: cfg.chat}
	if err := t.init(spec, cfg); err != nil {
		return nil, fmt.Errorf("%s: %w", tokenizerFile, err)
	}
	return t, nil
}

// Hash identifies the vocabulary: "sha256:" and the digest of the lines
// "<id>\t<token>\n" by ascending id, added tokens included. It survives
// saving the tokenizer again.
func (t *Tokenizer) Hash() string { return t.vocabulary.hash }

// Size returns one more than the highest id.
func (t *Tokenizer) Size() int { return len(t.vocabulary.starts) - 1 }
