package llm

import (
	"cmp"
	"context"

	"github.com/memroll/memroll/internal/inference/client"
)

// A Dialect is how a kind of server departs from what the kinds share on
// OpenAI's routes. Only Fields is required.
type Dialect struct {
	// Fields is [Request.Fields] for this kind. models is the server's last list.
	Fields func(r *Request, models client.Models) map[string]any
	// Read adds to a reply that has passed its checks, or refuses it.
	Read func(data []byte, reply *Reply) error
	// Refusal may find a better error for a request that was [client.Refused].
	Refusal func(ctx context.Context, conn *client.Server, model string) error
}

// Finish returns reply, which was decoded from data, once d has read data too.
func (d Dialect) Finish(data []byte, reply Reply) (Reply, error) {
	if d.Read == nil {
		return reply, nil
	}
	whole := reply // so that only a dialect that reads pays for the allocation
	if err := d.Read(data, &whole); err != nil {
		return Reply{}, err
	}
	return whole, nil
}

// Explain returns the best error for a request that ended with err, which may be nil.
func (d Dialect) Explain(ctx context.Context, conn *client.Server, model string, err error) error {
	if d.Refusal == nil || !client.Refused(err) {
		return err
	}
	return cmp.Or(d.Refusal(ctx, conn, model), err)
}
