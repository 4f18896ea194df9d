package client

import (
	"context"
	"net"
	"time"

	"golang.org/x/sync/semaphore"
)

// The bounds of the time that a handshake gets before it is begun again.
const (
	leastPatience = 10 * time.Millisecond
	mostPatience  = 8 * time.Second
)

// dialInTurn returns a dialer for a server that may queue very few connections,
// as Python's http.server does. The kernel drops the rest of a burst, and TCP's
// own retries come in bursts again, up to minutes apart. So this dialer makes
// one handshake at a time, and soon repeats one that gets no reply.
func dialInTurn(timeout time.Duration) func(ctx context.Context, network, address string) (net.Conn, error) {
	turn := semaphore.NewWeighted(1)
	var usual time.Duration // of a handshake; turn guards it
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, timeout) // net/http goes on dialling for a request that has ended
		defer cancel()
		if err := turn.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		defer turn.Release(1)
		for patience := leastPatience + 2*usual; ; patience = max(patience, min(2*patience, mostPatience)) {
			began := time.Now()
			attempt, end := context.WithTimeout(ctx, patience)
			conn, err := Dial(attempt, network, address)
			end()
			took := time.Since(began)
			if err == nil {
				usual = took
			}
			if err == nil || took < patience || ctx.Err() != nil {
				return conn, err
			}
		}
	}
}
