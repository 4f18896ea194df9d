package wire_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/wire"
)

func TestAVariantsEmptyChatTemplateIsRefused(t *testing.T) {
	prompts, err := promptsWith(t, nil)
	if err != nil {
		t.Fatal(err)
	}
	r := wire.Rig{Config: config.Default(), Prompts: prompts}
	c := r.Config
	c.Policy.ChatTemplate = filepath.Join(t.TempDir(), "own.jinja")
	if err := os.WriteFile(c.Policy.ChatTemplate, nil, 0o666); err != nil {
		t.Fatal(err)
	}
	if _, err := r.Vary(c, nil, embed.Lexical(16)); !fault.IsInput(err) || !strings.Contains(err.Error(), "own.jinja is empty") {
		t.Errorf("got %v", err)
	}
}
