package tokenizer

import "strings"

// Encode appends the ids of text to dst.
//
// plain lists sorted, disjoint byte ranges [start,end) that are data: a control
// token's spelling, such as <|im_end|> or <think>, that overlaps one at all is
// encoded as ordinary text. Otherwise the ids are those of Hugging Face's
// encode(text, add_special_tokens=False): a range's edges do not end tokens.
func (t *Tokenizer) Encode(dst []int32, text string, plain [][2]int) []int32 {
	e := encoding{model: t.model, plain: plain, ids: dst}
	e.encode(text, false)
	return e.ids
}

// EncodePrefix returns the ids of text[:n], which no continuation can change:
// Encode(text+more) is ids followed by Encode(text[n:]+more), with the ranges
// shifted by n. It holds back the last word or run of whitespace, and whatever
// a combining mark or the rest of an added token could still alter.
func (t *Tokenizer) EncodePrefix(text string, plain [][2]int) (ids []int32, n int) {
	e := encoding{model: t.model, plain: plain, ids: make([]int32, 0, len(text)/bytesPerToken)}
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
	ends := make([]int, 0, len(text)/bytesPerToken+1)
	for base, raw := range t.rawTokens.split(&normalized{source: text, text: text}) {
		n, first := t.nfc.normalize(text[base:raw.start]), len(ends)
		for at, m := range t.normalizedTokens.split(&n) {
			ends = t.appendEnds(ends, n.text[:m.start], at)
			if m.id != noID {
				ends = append(ends, m.end)
			}
		}
		n.restore(ends[first:])
		for i := first; i < len(ends); i++ {
			ends[i] += base
		}
		if raw.id != noID {
			ends = append(ends, raw.end)
		}
	}
	if len(ends) > 0 {
		ends[len(ends)-1] = len(text)
	}
	return ends
}

// appendEnds appends the ends of the tokens of text[at:], which is normalized
// and has no added token.
func (m *model) appendEnds(ends []int, text string, at int) []int {
	var room [64]int32
	ids := room[:0]
	var batch [wordBatch]int
	for lengths := batch[:0]; at < len(text); lengths = lengths[1:] {
		if len(lengths) == 0 {
			lengths = m.nextWords(&batch, text[at:], false)
		}
		end := at + lengths[0]
		ids = m.bpe.encode(ids[:0], text[at:], end-at)
		for _, id := range ids[:max(0, len(ids)-1)] {
			// A byte that the vocabulary lacks is in the text but in no token.
			token := m.vocabulary.bytes(id)
			for k := range len(token) {
				at += strings.IndexByte(text[at:end], token[k]) + 1
			}
			ends = append(ends, at)
		}
		if len(ids) > 0 {
			ends = append(ends, end)
		}
		at = end
	}
	return ends
}

const wordBatch = 32

// nextWords returns the lengths of the first words of text, short of one that
// more text could change if it is unfinished. It fetches their slots of the
// cache together: waiting for memory word by word is most of an encoding's time.
func (m *model) nextWords(room *[wordBatch]int, text string, unfinished bool) []int {
	var slots [wordBatch]*cacheSlot
	words, cached := 0, 0
	for ; words < wordBatch && text != ""; words++ {
		length := m.splitter.word(text)
		if unfinished && !m.splitter.isFinal(text, length) {
			break
		}
		if 1 < length && length <= maxCachedBytes {
			slots[cached] = m.bpe.cache.slot(wordKey(text, length))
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
	*model
	plain [][2]int
	ids   []int32
}

func (e *encoding) encode(text string, open bool) int {
	raw := normalized{source: text, text: text}
	for at := 0; ; {
		m := e.rawTokens.find(&raw, at, e.plain, 0, open)
		if m.id == noID {
			return at + e.stretch(text[at:m.start], at, open)
		}
		e.stretch(text[at:m.start], at, false)
		e.ids, at = append(e.ids, m.id), m.end
	}
}

// stretch encodes the text between two raw added tokens, which starts at base.
func (e *encoding) stretch(source string, base int, open bool) int {
	if open {
		source = e.nfc.stablePrefix(wholeChars(source))
	}
	n := e.nfc.normalize(source)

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
				if open {
					checkpoint(at)
				}
			}
			more = len(lengths) == wordBatch
		}
		if m.id == noID {
			break
		}
		e.ids, at = append(e.ids, m.id), m.end
		checkpoint(at)
	}
	if !open {
		return len(source)
	}
	e.ids = e.ids[:kept]
	return done
}
