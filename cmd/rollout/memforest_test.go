package main

import (
	"net/http/httptest"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/memory/memforest/foresttest"
	"github.com/memroll/memroll/internal/testkit/scripttest"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

// These scripts also have $MODEL, the URL of a scripted model that extracts facts.
func TestMemForestScripts(t *testing.T) {
	server := httptest.NewServer(simvllm.New(simvllm.Options{
		Weights: tokenizertest.Dir(t), Tokenizer: tokenizertest.New(t), Policy: func(c simvllm.Call) string { return foresttest.Reply(c.Prompt) },
	}))
	t.Cleanup(server.Close)
	p := scripttest.Params(t)
	setup := p.Setup
	p.Dir, p.Setup = "testdata/memforest", func(e *testscript.Env) error {
		e.Setenv("MODEL", server.URL)
		return setup(e)
	}
	testscript.Run(t, p)
}
