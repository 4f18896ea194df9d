package tokenizer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

func unsupported(format string, args ...any) error {
	return fmt.Errorf("%s is not supported; use a byte-level BPE tokenizer like those of Qwen, SmolLM2, Llama 3 and GPT-2",
		fmt.Sprintf(format, args...))
}

func (t *Tokenizer) init(s *spec, cfg *config) error {
	if err := s.check(); err != nil {
		return err
	}
	for _, n := range s.Normalizer.flatten() {
		if n.Type != "NFC" {
			return unsupported("normalizer %q", n.Type)
		}
		t.nfc = loadNFC()
	}
	splitter, err := newSplitter(s.PreTokenizer.flatten())
	if err != nil {
		return err
	}
	t.splitter = splitter
	if d := stageNames(s.Decoder.flatten()); d != "ByteLevel" {
		return unsupported("decoder %q", d)
	}
	index := tokenIndex{ids: make(map[string]int32, len(s.Model.Vocab)), tokens: make([]string, 0, len(s.Model.Vocab)+len(s.AddedTokens))}
	for _, e := range s.Model.Vocab {
		if err := index.add(e.token, e.id); err != nil {
			return err
		}
	}
	if err := t.bpe.init(s, &index); err != nil {
		return err
	}
	if err := t.addTokens(&index, s.AddedTokens, cfg); err != nil {
		return err
	}
	t.vocabulary = newVocabulary(index.tokens)
	return nil
}

func (s *spec) check() error {
	switch m := s.Model; {
	case s.Version != "" && s.Version != "1.0":
		return unsupported("format version %q", s.Version)
	case m == nil:
		return errors.New(`there is no "model"; give the tokenizer.json that Hugging Face's save_pretrained writes`)
	case m.Type != "" && m.Type != "BPE":
		return unsupported("model type %q", m.Type)
	case m.Merges == nil:
		return unsupported(`a model without "merges"`)
	case len(m.Vocab) == 0:
		return unsupported(`a model without a "vocab"`)
	case m.Dropout != 0:
		return unsupported("dropout %v", m.Dropout)
	case m.Prefix != "":
		return unsupported("continuing_subword_prefix %q", m.Prefix)
	case m.Suffix != "":
		return unsupported("end_of_word_suffix %q", m.Suffix)
	}
	return nil
}

func (s *stage) flatten() (stages []stage) {
	if s == nil {
		return nil
	}
	if s.Type != "Sequence" {
		return []stage{*s}
	}
	for _, inner := range slices.Concat(s.Normalizers, s.PreTokenizers, s.Decoders) {
		stages = append(stages, inner.flatten()...)
	}
	return stages
}

func stageNames(stages []stage) string {
	var names []string
	for _, s := range stages {
		names = append(names, s.Type)
	}
	return cmp.Or(strings.Join(names, ", "), "none")
}

func newSplitter(stages []stage) (p splitter, err error) {
	names := stageNames(stages)
	if names != "ByteLevel" && names != "Digits, ByteLevel" && names != "Split, ByteLevel" {
		return p, unsupported("pre-tokenizer %q", names)
	}
	first, last := stages[0], stages[len(stages)-1]
	useRegex := last.UseRegex == nil || *last.UseRegex
	pattern := gpt2Pattern
	switch {
	case last.AddPrefixSpace:
		return p, unsupported("pre-tokenizer ByteLevel with add_prefix_space")
	case useRegex == (first.Type == "Split"):
		return p, unsupported("pre-tokenizer %q with use_regex %v", names, useRegex)
	case first.Type == "Digits" && !first.IndividualDigits:
		return p, unsupported("pre-tokenizer Digits without individual_digits")
	case first.Type == "Split":
		// The patterns match all of any text, so both forms give the same words.
		isolates := first.Behavior == "Isolated" && !first.Invert
		keepsMatches := first.Behavior == "Removed" && first.Invert
		if !isolates && !keepsMatches {
			return p, unsupported("pre-tokenizer Split with behavior %q and invert %v", first.Behavior, first.Invert)
		}
		pattern = first.Pattern.Regex
	}
	p, ok := splitters[strings.NewReplacer("\r", `\r`, "\n", `\n`).Replace(pattern)]
	if !ok {
		return p, unsupported("split pattern %#q", cmp.Or(pattern, first.Pattern.String))
	}
	p.classes = classes()
	if first.Type == "Digits" {
		p.digits = digit
	}
	return p, nil
}

func (b *bpe) init(s *spec, index *tokenIndex) error {
	ids := index.ids
	for char, value := range byteOfChar {
		if value < 0 {
			continue
		}
		id, ok := ids[string(rune(char))]
		if !ok {
			id = noID
			inUTF8 := value < 0xc0 || 0xc2 <= value && value <= 0xf4
			if inUTF8 && (s.Model.Unknown != "" || s.Model.ByteFallback) {
				return unsupported("unk_token or byte_fallback with a vocabulary that lacks byte %#02x", value)
			}
		}
		b.byteIDs[value] = id
	}
	b.merges = newMergeTable(len(s.Model.Merges))
	var buf []byte
	id, found := int32(0), make([][3]int32, len(s.Model.Merges))
	for rank, pair := range s.Model.Merges {
		buf = append(append(buf[:0], pair[0]...), pair[1]...)
		left, hasLeft := ids[pair[0]]
		right, hasRight := ids[pair[1]]
		// Most vocabularies number their tokens in the order of the merges.
		hasJoined := len(buf) > 0 && int(id)+1 < len(index.tokens) && index.tokens[id+1] == string(buf)
		if hasJoined {
			id++
		} else {
			id, hasJoined = ids[string(buf)]
		}
		if !hasLeft || !hasRight || !hasJoined {
			return fmt.Errorf("merge %d, %q, needs a token that the vocabulary lacks; copy or download the file again", rank+1, pair)
		}
		found[rank] = [3]int32{left, right, id}
	}
	// In a loop of their own, these wait for memory together.
	for rank, m := range found {
		b.merges.set(m[0], m[1], rank, m[2])
	}
	if s.Model.IgnoreMerges {
		b.whole = make(map[string]int32, len(ids))
		for token, id := range ids {
			var byteLevel bool
			buf, byteLevel = appendTokenBytes(buf[:0], token)
			if byteLevel {
				b.whole[string(buf)] = id
			}
		}
	}
	b.cache = newWordCache(len(ids))
	return nil
}

// A tokenIndex pairs tokens and ids, one to one.
type tokenIndex struct {
	ids    map[string]int32
	tokens []string // "" for an unused id
}

func (x *tokenIndex) add(token string, id int32) error {
	for int(id) >= len(x.tokens) {
		x.tokens = append(x.tokens, "")
	}
	before := len(x.ids)
	x.ids[token] = id
	switch {
	case token == "":
		return unsupported("the empty token (id %d)", id)
	case len(x.ids) == before:
		return unsupported("a vocabulary that lists %q twice", token)
	case x.tokens[id] != "":
		return unsupported("a vocabulary that gives id %d to both %q and %q", id, x.tokens[id], token)
	}
	x.tokens[id] = token
	return nil
}

// addTokens registers the added tokens of tokenizer.json, then those that
// transformers adds because the config names them.
func (t *Tokenizer) addTokens(index *tokenIndex, listed []addedToken, cfg *config) error {
	done := map[string]bool{}
	add := func(a addedToken) error {
		if i := slices.Index([]bool{a.SingleWord, a.LStrip, a.RStrip}, true); i >= 0 {
			return unsupported("added token %q with %s", a.Content, []string{"single_word", "lstrip", "rstrip"}[i])
		}
		// Hugging Face numbers added tokens itself, whatever the file says.
		id, known := index.ids[a.Content]
		if !known {
			id = int32(len(index.ids))
			if err := index.add(a.Content, id); err != nil {
				return err
			}
		}
		a.Special = a.Special || slices.Contains(cfg.special, a.Content)
		switch {
		case id != a.ID:
			return fmt.Errorf("added token %q has id %d, but Hugging Face would give it %d; load and save the tokenizer with transformers", a.Content, a.ID, id)
		case done[a.Content]:
		case !a.Normalized:
			t.rawTokens = t.rawTokens.with(a.Content, id, a.controls())
		case t.nfc.normalize(a.Content).text != a.Content:
			return unsupported("added token %+q, which is normalized but not in NFC,", a.Content)
		default:
			t.normalizedTokens = t.normalizedTokens.with(a.Content, id, a.controls())
		}
		done[a.Content] = true
		return nil
	}
	for _, a := range slices.Concat(listed, cfg.added) {
		if err := add(a); err != nil {
			return err
		}
	}
	for _, token := range cfg.special {
		id, known := index.ids[token]
		if !known {
			return fmt.Errorf("the special token %q, which %s names, is missing; take both files from one model", token, configFile)
		}
		if err := add(addedToken{ID: id, Content: token}); err != nil {
			return err
		}
	}
	return nil
}
