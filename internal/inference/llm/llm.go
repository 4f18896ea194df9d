// Package llm declares what memroll asks of a server of language models.
package llm

import "github.com/memroll/memroll/internal/inference/client"

type (
	// A Request asks for one completion.
	Request = client.Request
	// A Reply is one completion.
	Reply = client.Reply
)
