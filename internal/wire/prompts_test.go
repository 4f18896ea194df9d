package wire_test

import (
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/wire"
)

func TestThinkingOffClosesABlockThatTheTemplateOpens(t *testing.T) {
	for open, closing := range map[string]string{"<think>": "\n</think>\n\n", "[THINK]": "[/THINK]"} {
		for _, mode := range []string{"off", "auto"} {
			c := config.Default()
			c.Policy.Thinking = mode
			assets, err := wire.ReadAssets(t.Context(), &c, tokenizertest.Dir(t))
			if err != nil {
				t.Fatal(err)
			}
			assets.ChatTemplate = "{% for m in messages %}{{ m.content }}{% endfor %}" + open
			prompts, err := wire.NewPrompts(&c, assets)
			if err != nil {
				t.Fatal(err)
			}
			baseline, err := unserved(prompts).Vary(c, embed.Lexical(16), nil)
			if err != nil {
				t.Fatal(err)
			}
			left := prompts.EndThinking()
			if (left == "") != (mode == "off") || baseline.Frame.OpensThinking == (mode == "off") || !strings.HasSuffix(baseline.Frame.After+left, open+closing) {
				t.Errorf("%s, thinking %s: %q is left to write after %+v", open, mode, left, baseline.Frame)
			}
		}
	}
}
