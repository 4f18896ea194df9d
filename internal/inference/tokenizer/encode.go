package tokenizer

import "strings"

// Encode appends the ids of text to dst.
//
// plain lists sorted, disjoint byte ranges [start,end) that are data: a control
// token's spelling, such as <|im_end|> or <think>, that overlaps one at all is
// encoded as ordinary text. Otherwise the ids are those of Hugging Face's
// encode(text, add_special_tokens=False): a range's edges do not end tokens.
func (t *Tokenizer) Encode(dst []int32, text string, plain [][2]int) []int32 {
	e := encoding{Tokenizer: t, plain: plain, ids: dst}
	e.encode(text, false)
	return e.ids
}

// EncodePrefix returns the ids of text[:n], which no continuation can change:
// Encode(text+more) is ids followed by Encode(text[n:]+more), with the ranges
// shifted by n. It holds back the last word or run of whitespace, and whatever
// a combining mark or the rest of an added token could still alter.
func (t *Tokenizer) EncodePrefix(text string, plain [][2]int) (ids []int32, n int) {
	e := encoding{Tokenizer: t, plain: plain, ids: make([]int32, 0, len(text)/bytesPerToken)}
	n = e.encode(text, true)
	return e.ids, n
}

// Count returns the number of tokens in text, all of which is plain.
func (t *Tokenizer) Count(text string) int {
	if t.hasOrdinaryTokens() {
		return len(t.Encode(nil, text, [][2]int{{0, len(text)}}))
	}
	text = t.nfc.normalize(text).text
	var room [64]int32
	count, ids := 0, room[:0]
	for text != "" {
		n := t.splitter.word(text)
		ids = t.bpe.encode(ids[:0], text, n)
		count, text = count+len(ids), text[n:]
	}
	return count
}

// Ends returns, for each token of text (all plain), the byte offset in text at
// which it ends, moved back to the start of the character if it ends inside
// one. The offsets never decrease, and the last is len(text).
func (t *Tokenizer) Ends(text string) []int {
	e := encoding{Tokenizer: t, plain: [][2]int{{0, len(text)}}, ids: make([]int32, 0, 64), ends: make([]int, 0, len(text)/bytesPerToken+1)}
	e.encode(text, false)
	if len(e.ends) > 0 {
		e.ends[len(e.ends)-1] = len(text)
	}
	return e.ends
}

const wordBatch = 32

// nextWords returns the lengths of the first words of text, short of one that
// more text could change if it is unfinished. It fetches their slots of the
// cache together: waiting for memory word by word takes about 1.1 times as long.
func (t *Tokenizer) nextWords(room *[wordBatch]int, text string, unfinished bool) []int {
	var slots [wordBatch]*cacheSlot
	words, cached := 0, 0
	for ; words < wordBatch && text != ""; words++ {
		length := t.splitter.word(text)
		if unfinished && !t.splitter.isFinal(text, length) {
			break
		}
		if 1 < length && length <= maxCachedBytes {
			slots[cached] = t.bpe.cache.slot(wordKey(text, length))
			cached++
		}
		room[words], text = length, text[length:]
	}
	for _, slot := range slots[:cached] {
		slot.version.Load()
	}
	return room[:words]
}

// bytesPerToken is a guess for sizing buffers, a little under English prose's.
const bytesPerToken = 3

// An encoding follows Hugging Face's order: added tokens that match the raw
// text, normalization, added tokens that match normalized text, words, BPE.
//
// Text is open if more may follow. Each stage then passes on only the part
// that it would treat alike whatever followed, and says how far it got.
type encoding struct {
	*Tokenizer
	plain [][2]int
	ids   []int32
	// ends, unless nil, takes the place of ids, which then hold one word's.
	ends []int
}

// addToken records an added token that ends at the given offset.
func (e *encoding) addToken(id int32, end int) {
	if e.ends != nil {
		e.ends = append(e.ends, end)
	} else {
		e.ids = append(e.ids, id)
	}
}

// endWord turns the ids of the word text[at:end] into their ends.
func (e *encoding) endWord(text string, at, end int) {
	if len(e.ids) == 0 {
		return
	}
	for _, id := range e.ids[:len(e.ids)-1] {
		// A byte that the vocabulary lacks is in the text but in no token.
		token := e.vocabulary.bytes(id)
		for k := range len(token) {
			at += strings.IndexByte(text[at:end], token[k]) + 1
		}
		e.ends = append(e.ends, at)
	}
	e.ends, e.ids = append(e.ends, end), e.ids[:0]
}

func (e *encoding) encode(text string, open bool) int {
	raw := normalized{source: text, text: text}
	for at := 0; ; {
		m := e.rawTokens.find(&raw, at, e.plain, 0, open)
		if m.id == noID {
			return at + e.stretch(text[at:m.start], at, open)
		}
		e.stretch(text[at:m.start], at, false)
		e.addToken(m.id, m.end)
		at = m.end
	}
}

// stretch encodes the text between two raw added tokens, which starts at base.
func (e *encoding) stretch(source string, base int, open bool) int {
	if open {
		source = e.nfc.stablePrefix(wholeChars(source))
	}
	n, first := e.nfc.normalize(source), len(e.ends)

	// Encoding can resume only at a place that the source has too.
	done, kept := 0, len(e.ids)
	checkpoint := func(i int) {
		if at, _, inside := n.origin(i); inside == nil {
			done, kept = at, len(e.ids)
		}
	}
	for at := 0; ; {
		m := e.normalizedTokens.find(&n, at, e.plain, base, open)
		unfinished := open && m.id == noID
		for more := true; more && at < m.start; {
			var room [wordBatch]int
			lengths := e.nextWords(&room, n.text[at:m.start], unfinished)
			for _, length := range lengths {
				e.ids, at = e.bpe.encode(e.ids, n.text[at:m.start], length), at+length
				if e.ends != nil {
					e.endWord(n.text, at-length, at)
				}
				if open {
					checkpoint(at)
				}
			}
			more = len(lengths) == wordBatch
		}
		if m.id == noID {
			break
		}
		e.addToken(m.id, m.end)
		at = m.end
		checkpoint(at)
	}
	n.restore(e.ends[first:], base)
	if !open {
		return len(source)
	}
	e.ids = e.ids[:kept]
	return done
}
