package fleet

// The worker's end of the calls that calls.go describes.

import (
	"context"
	"encoding/json"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/hooks"
	"github.com/memroll/memroll/internal/hooks/python"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/outage"
)

// relay is a [wire.Relay].
type relay struct {
	*session
	worker string
	calls  *openCalls
}

func (r relay) Search(ctx context.Context, query string) ([]env.Link, error) {
	got, err := r.call(ctx, request{Operation: searchCall, Body: []byte(query)})
	return got.Links, err
}

func (r relay) Open(ctx context.Context, url string) (env.Page, error) {
	got, err := r.call(ctx, request{Operation: openCall, Body: []byte(url)})
	return got.Page, err
}

func (r relay) Reward(ctx context.Context, a python.Argument) (json.RawMessage, error) {
	got, err := r.call(ctx, request{Operation: rewardCall, TaskID: a.TaskID, Task: a.Task, Body: a.Rest})
	return got.Reward, err
}

func (r relay) Class(about python.About) hooks.Class { return relayedClass{r, about} }

type relayedClass struct {
	relay relay
	about python.About
}

func (c relayedClass) About() python.About { return c.about }

func (c relayedClass) Reset(ctx context.Context, taskID string, task []byte) (python.Instance, string, error) {
	number := c.relay.calls.begin()
	got, err := c.relay.ask(ctx, number, request{Operation: resetCall, TaskID: taskID, Task: task})
	if err != nil {
		c.relay.calls.end(number)
		return nil, "", err
	}
	return &relayedInstance{relay: c.relay, number: number}, got.Outcome.Observation, nil
}

// relayedInstance lives on the coordinator for as long as the call that made it is open.
type relayedInstance struct {
	relay  relay
	number int64
	failed bool
}

func (i *relayedInstance) Step(ctx context.Context, action string) (python.Outcome, error) {
	got, err := i.relay.call(ctx, request{Operation: stepCall, Instance: i.number, Body: []byte(action)})
	i.failed = err != nil
	return got.Outcome, err
}

func (i *relayedInstance) Close() error {
	defer i.relay.calls.end(i.number)
	if i.failed {
		return nil
	}
	_, err := i.relay.call(i.relay.sampling, request{Operation: closeCall, Instance: i.number})
	return err
}

func (r relay) call(ctx context.Context, q request) (reply, error) {
	number := r.calls.begin()
	defer r.calls.end(number)
	return r.ask(ctx, number, q)
}

func (r relay) ask(ctx context.Context, number int64, q request) (reply, error) {
	q.ID = callID{Session: r.id, Worker: r.worker, Number: number}
	data := encode(q)
	if !r.conn.fits(data) {
		if err := r.store(ctx, q.ID.object("request"), data); err != nil {
			return reply{}, err
		}
		data = encode(request{ID: q.ID, Stored: true})
	}
	got, err := r.await(ctx, data)
	if err == nil && got.Stored {
		got, err = fetch[reply](ctx, r.conn, q.ID.object("reply"))
	}
	if err == nil && got.Failure != "" {
		err = fault.Errorf(got.Kind, "%s", got.Failure)
	}
	return got, err
}

// await waits for a coordinator that is away, as a new one ends the session.
func (r relay) await(ctx context.Context, data []byte) (got reply, _ error) {
	for n := 0; ctx.Err() == nil; n++ {
		limited, cancel := context.WithTimeout(ctx, 2*callWait)
		m, err := r.conn.nats.RequestWithContext(limited, r.conn.subject(callSubject), data)
		cancel()
		if err == nil {
			got, err = decode[reply](m.Data)
		}
		if err != nil {
			outage.Pause(ctx, min(n, 2))
		} else if !got.Pending {
			return got, nil
		}
	}
	return reply{}, context.Cause(ctx)
}
