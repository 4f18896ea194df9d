package ask

// Saved answers and memories are named after these digests. What is hashed is
// spelt out here, byte for byte, and follows no type: a change to a format
// string below voids what users have stored.

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/samber/lo"
)

// AnsweringDigest names the prompts with which the two models play, answer from units and search again.
func AnsweringDigest(answerer, policy *Client) string {
	text := fmt.Appendf(nil, "%s[%s] [%s]", answerer.Digest, hashedText(answerer.AnswerPrompt("")(nil)), hashedText(policy.followUpPrompt("")(nil)))
	return fmt.Sprintf("%s-%.6x", policy.Digest, sha256.Sum256(text))
}

func hashedText(p Prompt) string {
	each := lo.Map(p, func(piece Piece, _ int) string { return fmt.Sprintf("{%s %t}", piece.Text, piece.Data) })
	return strings.Join(each, " ")
}

// Digest names a system's own prompts as k sends them.
func (k *Caller) Digest(prompts string) string {
	c, f := &k.client, k.client.Frame
	text := fmt.Appendf(nil, "%s%s{%s %s %t %t} %v", prompts, c.Tokenizer.Hash(), f.Before, f.After, f.Trims, f.OpensThinking, c.Request.TemplateArgs)
	return fmt.Sprintf("%.6x", sha256.Sum256(text))
}
