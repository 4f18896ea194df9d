package tokenizer

// WordLengths returns the byte lengths of the words of text once it is normalized.
func (t *Tokenizer) WordLengths(text string) (lengths []int) {
	for text = t.Normalize(text); text != ""; {
		n := t.splitter.word(text)
		lengths, text = append(lengths, n), text[n:]
	}
	return lengths
}

func (t *Tokenizer) Normalize(text string) string { return t.nfc.normalize(text).text }

// ForgetWords empties the word cache.
func (t *Tokenizer) ForgetWords() { clear(t.bpe.cache.slots) }

// ShrinkCache makes all words fight over two slots.
func (t *Tokenizer) ShrinkCache() { t.bpe.cache = wordCache{make([]cacheSlot, 2), 63} }

func Patterns() (patterns []string) {
	for pattern := range splitters {
		patterns = append(patterns, pattern)
	}
	return patterns
}

func (t *Tokenizer) HasOrdinaryAddedTokens() bool { return t.hasOrdinaryTokens() }
