package wire_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/inference/policy"
	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/wire"
)

func unserved(prompts *wire.Prompts) wire.Policy {
	return wire.Policy{Prompts: prompts, Replicas: &policy.Replicas{Pool: new(replicas.Pool)}}
}

func TestAVariantsEmptyChatTemplateIsRefused(t *testing.T) {
	prompts, err := promptsWith(t, nil)
	if err != nil {
		t.Fatal(err)
	}
	c := config.Default()
	c.Policy.ChatTemplate = filepath.Join(t.TempDir(), "own.jinja")
	if err := os.WriteFile(c.Policy.ChatTemplate, nil, 0o666); err != nil {
		t.Fatal(err)
	}
	if _, err := unserved(prompts).Vary(c, embed.Lexical(16), nil); !fault.IsInput(err) || !strings.Contains(err.Error(), "own.jinja is empty") {
		t.Errorf("got %v", err)
	}
}
