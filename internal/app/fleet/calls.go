package fleet

// The coordinator makes its workers' web calls, so that a fleet has one corpus,
// one cache, one rate limit and one cap, and no key leaves it. It also runs the
// user's hooks, so that a worker need not run any code that it is sent.
//
// The invariant: under a lease that stands, a call is made once. A worker repeats its request until
// it has the reply, and the coordinator keeps the call, and any instance that it
// made, until a heartbeat no longer lists it or the worker is gone.

import (
	"bytes"
	"context"
	"encoding/gob"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/hooks/python"
	"github.com/memroll/memroll/internal/platform/fault"
)

// callWait is how long the coordinator holds a request. The call itself goes
// on, and the worker's next request joins it.
const callWait = 5 * time.Second

type operation string

const (
	searchCall operation = "search"
	openCall   operation = "open"
	rewardCall operation = "reward"
	resetCall  operation = "reset"
	stepCall   operation = "step"
	closeCall  operation = "close"
)

// callID names a call in the whole fleet.
type callID struct {
	Session, Worker string
	Number          int64
}

func (id callID) object(part string) string {
	return fmt.Sprintf("%s-%s-%s-%d", part, id.Session, id.Worker, id.Number)
}

// request and reply travel as gob, in which text takes no more room than its bytes.
// One that is larger than a message is in the object store, and says only that it is Stored.
type (
	request struct {
		ID        callID
		Stored    bool
		Operation operation
		TaskID    string
		// Instance is the number of the call that made it.
		Instance int64
		Task     []byte
		Body     []byte
	}
	reply struct {
		Pending, Stored bool
		Links           []env.Link
		Page            env.Page
		Reward          []byte
		Outcome         python.Outcome
		Failure         string
		Kind            fault.Kind
	}
)

func failed(err error) reply { return reply{Failure: err.Error(), Kind: fault.KindOf(err)} }

func encode[T request | reply](message T) []byte {
	var data bytes.Buffer
	_ = gob.NewEncoder(&data).Encode(message) // both types always encode
	return data.Bytes()
}

func decode[T request | reply](data []byte) (message T, err error) {
	err = gob.NewDecoder(bytes.NewReader(data)).Decode(&message)
	return message, err
}

// fetch returns a message that is in the object store.
func fetch[T request | reply](ctx context.Context, conn *connection, object string) (message T, err error) {
	data, err := conn.get(ctx, object)
	if err != nil {
		return message, fmt.Errorf("the fleet lost part of a call: %w", err)
	}
	return decode[T](data)
}

func (c *connection) fits(message []byte) bool { return int64(len(message)) <= c.nats.MaxPayload() }

// callState is the part of a heartbeat that says which calls are over.
type callState struct {
	// Last is the number of the worker's latest call.
	Last int64 `json:"last"`
	// Open is sorted.
	Open []int64 `json:"open,omitempty"`
}

func (s callState) isOver(number int64) bool {
	_, open := slices.BinarySearch(s.Open, number)
	return number <= s.Last && !open
}

// openCalls numbers one worker's calls, and knows which of them it still needs.
type openCalls struct {
	mu   sync.Mutex
	last int64
	open map[int64]bool
}

func (o *openCalls) begin() int64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.last++
	o.open[o.last] = true
	return o.last
}

func (o *openCalls) end(number int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.open, number)
}

func (o *openCalls) state() callState {
	o.mu.Lock()
	defer o.mu.Unlock()
	return callState{Last: o.last, Open: slices.Sorted(maps.Keys(o.open))}
}
