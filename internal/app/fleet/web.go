package fleet

// The workers' web calls are all made by the coordinator, so that a fleet has
// one corpus, one cache, one rate limit and one cap, and no key leaves it.

import (
	"bytes"
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/outage"
)

// webWait is how long the coordinator holds a request. The call itself goes
// on, and the worker's next request joins it.
const webWait = 5 * time.Second

// webRequest is a search, or with Open a page.
type webRequest struct {
	Session string `json:"session"`
	Open    bool   `json:"open,omitempty"`
	Text    string `json:"text"`
}

// webReply travels as gob, in which a page takes no more room than its bytes.
type webReply struct {
	Pending bool
	Links   []env.Link
	Page    env.Page
	Failure string
	Kind    fault.Kind
}

func (c *Coordinator) onWeb(m *nats.Msg) {
	var request webRequest
	if json.Unmarshal(m.Data, &request) != nil || request.Session != c.session || c.Web == nil {
		return // the worker's next heartbeat tells it to drop that group
	}
	go func() {
		reply, err := c.callWeb(request)
		var data bytes.Buffer
		if err == nil {
			err = gob.NewEncoder(&data).Encode(reply)
		}
		if err == nil && errors.Is(m.Respond(data.Bytes()), nats.ErrMaxPayload) {
			err = errors.New("a page is larger than the fleet's NATS server takes in one message; lower web.page_kb")
		}
		if err != nil && c.life.Err() == nil {
			c.mu.Change(func() { c.abort(err) })
		}
	}()
}

// callWeb's error ends the run. The workers stay, for its resumption.
func (c *Coordinator) callWeb(request webRequest) (reply webReply, err error) {
	ctx, cancel := context.WithTimeout(c.life, webWait)
	defer cancel()
	if request.Open {
		reply.Page, err = c.Web.Open(ctx, request.Text)
	} else {
		reply.Links, err = c.Web.Search(ctx, request.Text)
	}
	switch {
	case err == nil:
		return reply, nil
	case fault.IsFatal(err):
		return reply, err
	case ctx.Err() != nil:
		return webReply{Pending: true}, nil
	}
	return webReply{Failure: err.Error(), Kind: fault.KindOf(err)}, nil
}

// relayedTools are a worker's [env.Tools].
type relayedTools struct {
	conn    *connection
	session string
}

func (t relayedTools) Search(ctx context.Context, query string) ([]env.Link, error) {
	reply, err := t.ask(ctx, false, query)
	return reply.Links, err
}

func (t relayedTools) Open(ctx context.Context, url string) (env.Page, error) {
	reply, err := t.ask(ctx, true, url)
	return reply.Page, err
}

// ask waits for a coordinator that is away, as a new one ends the session.
func (t relayedTools) ask(ctx context.Context, open bool, text string) (webReply, error) {
	const longest = 64 << 10 // far beyond what the tools take, and well within a message
	request, err := json.Marshal(webRequest{t.session, open, text[:min(len(text), longest)]})
	if err != nil {
		return webReply{}, err
	}
	for n := 0; ctx.Err() == nil; n++ {
		limited, cancel := context.WithTimeout(ctx, 2*webWait)
		m, err := t.conn.nats.RequestWithContext(limited, t.conn.subject(webSubject), request)
		cancel()
		var reply webReply
		switch {
		case err != nil || gob.NewDecoder(bytes.NewReader(m.Data)).Decode(&reply) != nil:
			outage.Pause(ctx, min(n, 2))
		case reply.Failure != "":
			return webReply{}, fault.Errorf(reply.Kind, "%s", reply.Failure)
		case !reply.Pending:
			return reply, nil
		}
	}
	return webReply{}, context.Cause(ctx)
}
