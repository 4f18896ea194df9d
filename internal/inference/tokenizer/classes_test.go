package tokenizer

import (
	"crypto/sha256"
	"fmt"
	"testing"
	"unicode"
)

// The digest is that of the sets of tokenizers 0.23.3, to which the slow tier
// compares every code point. It keeps a newer Go's tables from changing any id.
func TestClassesDoNotDependOnGosUnicodeVersion(t *testing.T) {
	all := make([]byte, unicode.MaxRune+1)
	for r, c := range classes() {
		all[r] = byte(c)
	}
	const want = "9e721d8d2a536c9ab8592ede87bd31cd945e4d6aeabdad9150506f7e410a9063"
	if got := fmt.Sprintf("%x", sha256.Sum256(all)); got != want {
		t.Errorf("the classes have the digest %s, want %s", got, want)
	}
}
