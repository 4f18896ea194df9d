// Package backends is the table of the kinds of model server. A new kind is a
// package beside vllm and sglang that passes backendtest.Run, and a line in [Kinds].
package backends

import (
	"github.com/memroll/memroll/internal/inference/backends/chat"
	"github.com/memroll/memroll/internal/inference/backends/sglang"
	"github.com/memroll/memroll/internal/inference/backends/vllm"
	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/llm"
)

// Kinds has a line for each kind of server.
var Kinds = []llm.Kind{
	vllm.Kind,
	chat.Kind,
	sglang.Kind, sglang.ChatKind,
}

// Open returns the server behind conn, to be sampled from through api. It makes no request.
func Open(conn *client.Server, api llm.API) *llm.Server { return llm.NewServer(conn, api, Kinds) }
