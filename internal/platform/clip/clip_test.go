package clip_test

import (
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/platform/clip"
)

func TestStartFitsAndEndsBetweenCharacters(t *testing.T) {
	tok := tokenizertest.New(t)
	words := []string{"the ", "memory ", "é", "的", "🙂", "\n\n", "   ", "<|im_end|>", "2023"}
	r := rand.New(rand.NewPCG(1, 1))
	for range 500 {
		var b strings.Builder
		for range r.IntN(20) {
			b.WriteString(words[r.IntN(len(words))])
		}
		text, limit := b.String(), r.IntN(30)
		got, n := clip.Start(tok, text, limit)
		if !strings.HasPrefix(text, got) || !utf8.ValidString(got) || n != tok.Count(got) || n > limit {
			t.Fatalf("Start(%q, %d) = %q, %d", text, limit, got, n)
		}
		// A character of four tokens may be given up, and the spaces before it then merge.
		if got != text && (tok.Count(text) <= limit || n < limit-6) {
			t.Fatalf("Start(%q, %d) kept only %q", text, limit, got)
		}
	}
}

func TestSurelyFitsAllowsForWhatNormalizationAdds(t *testing.T) {
	const note = "\U0001d160" // 4 bytes, and 12 in NFC
	if !clip.SurelyFits(15, "abc", note) || clip.SurelyFits(14, "abc", note) {
		t.Error("the bound is not one token for an ASCII byte and three for any other")
	}
}
