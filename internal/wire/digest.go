package wire

// Run folders and saved answers hold these digests. What is hashed is spelt out
// here, byte for byte, and follows no type: a change to a format string below
// voids what users have stored.

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/memroll/memroll/env"
)

func digestf(format string, args ...any) string {
	return fmt.Sprintf("%.6x", sha256.Sum256(fmt.Appendf(nil, format, args...)))
}

func textDigest(text string) string { return digestf("%q", text) }

func frameDigest(f env.Frame) string {
	return digestf("[]interface {}{%q, %q, %t}", f.Before, f.After, f.Trims)
}

func promptsDigest(tokenizer string, f env.Frame, templates map[string]string) string {
	return digestf("[]interface {}{%q, env.Frame{Before:%q, After:%q, Trims:%t, OpensThinking:%t}, map[string]string{%s}}",
		tokenizer, f.Before, f.After, f.Trims, f.OpensThinking, pairs(templates))
}

func pairs(values map[string]string) string {
	var each []string
	for _, key := range slices.Sorted(maps.Keys(values)) {
		each = append(each, fmt.Sprintf("%q:%q", key, values[key]))
	}
	return strings.Join(each, ", ")
}
