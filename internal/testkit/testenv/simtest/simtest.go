// Package simtest sets up the runs of tests against simulated model servers.
package simtest

import (
	"net/http/httptest"
	"testing"

	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

// Serve runs a server with the tests' tokenizer on loopback until the test ends.
func Serve(t testing.TB, o simvllm.Options) (*simvllm.Server, *httptest.Server) {
	o.Tokenizer = tokenizertest.New(t)
	sim := simvllm.New(o)
	server := httptest.NewServer(sim)
	t.Cleanup(server.Close)
	return sim, server
}
