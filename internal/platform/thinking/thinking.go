// Package thinking tells a model's thinking from its reply, in the marks of
// every known family of models and in any letter case. It knows nothing of
// actions, prompts or servers. Every function takes linear time.
package thinking

import (
	"regexp"
	"strings"
)

// A Block is one way to mark thinking. The zero Block stands for one whose
// opening mark was not seen, and which any closing mark therefore ends.
type Block struct {
	open, close string
	// ending is what a model writes to leave the block, if that is more than close.
	ending string
}

var blocks = []Block{
	{open: "<think>", close: "</think>"},
	{open: "<thinking>", close: "</thinking>"},
	{open: "<thought>", close: "</thought>"},
	{open: "<reasoning>", close: "</reasoning>"},
	{open: "<seed:think>", close: "</seed:think>"},
	{open: "<mm:think>", close: "</mm:think>"},
	{open: "<longcat_think>", close: "</longcat_think>"},
	{open: "[THINK]", close: "[/THINK]"},                        // Mistral
	{open: "◁think▷", close: "◁/think▷"},                        // Kimi
	{open: "<|channel>thought", close: "<channel|>"},            // Gemma
	{open: "<|START_THINKING|>", close: "<|END_THINKING|>"},     // Command
	{open: "<|inner_prefix|>", close: "<|inner_suffix|>"},       // Apertus
	{open: "<|begin_of_thought|>", close: "<|end_of_thought|>"}, // OpenThinker
	// gpt-oss replies in its final channel alone. A server that drops special
	// tokens leaves only the words of that channel's heading.
	{open: "<|channel|>analysis", close: "<|channel|>final", ending: "<|end|><|start|>assistant<|channel|>final<|message|>"},
	{close: "assistantfinal"},
}

// envelope matches what some of those families put around the reply itself.
var envelope = regexp.MustCompile(`(?i)^\s*(?:(?:<\|constrain\|>\s*\w+\s*)?<\|message\|>|<\|start_response\|>|<\|begin_of_solution\|>)|` +
	`<\|(?:return|end|end_response|end_of_solution)\|>\s*$`)

// byFirstByte lets most of a text be passed over with one look-up a byte,
// which makes BenchmarkStrip about 50 times as fast.
var byFirstByte = func() (table [256][]Block) {
	for _, b := range blocks {
		lower, upper := strings.ToLower(b.close)[0], strings.ToUpper(b.close)[0] // an opening mark begins alike
		table[lower] = append(table[lower], b)
		if upper != lower {
			table[upper] = append(table[upper], b)
		}
	}
	return table
}()

// A Mark opens or closes a block, and lies at [Start,End) of a text.
type Mark struct {
	Block
	Opens      bool
	Start, End int
}

// At returns the mark that begins at offset i of text, if one does.
func At(text string, i int) (Mark, bool) {
	begins := func(mark string) bool {
		return mark != "" && len(text)-i >= len(mark) && strings.EqualFold(text[i:i+len(mark)], mark)
	}
	for _, b := range byFirstByte[text[i]] {
		if begins(b.open) {
			return Mark{b, true, i, i + len(b.open)}, true
		}
		if begins(b.close) {
			return Mark{b, false, i, i + len(b.close)}, true
		}
	}
	return Mark{}, false
}

// Next returns the first mark of text from offset from on.
func Next(text string, from int) (Mark, bool) {
	for i := from; i < len(text); i++ {
		if byFirstByte[text[i]] == nil {
			continue
		}
		if m, ok := At(text, i); ok {
			return m, true
		}
	}
	return Mark{}, false
}

// Cut splits text, which begins inside b, at the mark that closes b. If there
// is none, all of text is thought.
func (b Block) Cut(text string) (thought, rest string, closed bool) {
	for m, ok := Next(text, 0); ok; m, ok = Next(text, m.End) {
		if !m.Opens && (b == Block{} || b == m.Block) {
			return text[:m.Start], text[m.End:], true
		}
	}
	return text, "", false
}

// Ends reports whether text has a mark that closes a block.
func Ends(text string) bool {
	_, _, closed := Block{}.Cut(text)
	return closed
}

// Strip returns what a reply says after its last thinking, trimmed. opened says
// that the prompt left a block open. A block that is never closed runs to the
// end, and a closing mark alone ends a block that began with the reply.
func Strip(reply string, opened bool) string {
	if opened {
		_, reply, _ = Block{}.Cut(reply)
	}
	for m, ok := Next(reply, 0); ok; m, ok = Next(reply, 0) {
		rest, closed := reply[m.End:], true
		if m.Opens {
			_, rest, closed = m.Cut(rest)
		}
		if !closed {
			rest = reply[:m.Start]
		}
		reply = rest
	}
	return unwrap(reply)
}

// Split is [Strip] for a reply that may quote the marks, as JSON about a
// document can. It takes only a block that begins the reply, and returns it too.
func Split(reply string, opened bool) (thought, rest string) {
	reply = strings.TrimSpace(reply)
	m, ok := Next(reply, 0)
	switch {
	case ok && m.Opens && m.Start == 0:
		thought, reply, _ = m.Cut(reply[m.End:])
	case opened || ok && m.Start == 0:
		thought, reply, _ = Block{}.Cut(reply)
	}
	return unwrap(thought), unwrap(reply)
}

func unwrap(text string) string { return strings.TrimSpace(envelope.ReplaceAllString(text, "")) }

// Closing returns the text that closes the block which the end of a prompt
// leaves open, or "" if it leaves none.
func Closing(prompt string) string {
	var last Mark
	for m, ok := Next(prompt, 0); ok; m, ok = Next(prompt, m.End) {
		last = m
	}
	switch {
	case !last.Opens:
		return ""
	case last.ending != "":
		return last.ending
	case last.Block == blocks[0] || strings.HasSuffix(prompt, ">\n"): // such models write each mark on a line of its own
		return "\n" + last.close + "\n\n"
	}
	return last.close
}
