package systems

// Saved answers and memories are named after these digests. What is hashed is
// spelt out here, byte for byte, and follows no type: a change to a format
// string below voids what users have stored.

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/memroll/memroll/internal/memory/ask"
)

// answeringDigest names the prompts with which the two models answer from units and search again.
func answeringDigest(answerer, policy *model) string {
	text := fmt.Appendf(nil, "%s[%s] [%s]", answerer.Digest, spell(answerer.answerPrompt("")(nil)), spell(policy.followUpPrompt("")(nil)))
	return fmt.Sprintf("%.6x", sha256.Sum256(text))
}

func spell(p ask.Prompt) string {
	var each []string
	for _, piece := range p {
		each = append(each, fmt.Sprintf("{%s %t}", piece.Text, piece.Data))
	}
	return strings.Join(each, " ")
}

// digest names a kind's own prompts as k sends them.
func (k *clerk) digest(prompts string) string {
	f := k.Frame
	text := fmt.Appendf(nil, "%s%s{%s %s %t %t} %v", prompts, k.Tokenizer.Hash(), f.Before, f.After, f.Trims, f.OpensThinking, k.Request.TemplateArgs)
	return fmt.Sprintf("%.6x", sha256.Sum256(text))
}
