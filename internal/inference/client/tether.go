package client

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"time"
)

// A Heartbeat is a connection of its own to a server. It ends with the server's
// process, and so shows a restart that nothing else does. Servers close a
// connection that idles for some seconds, so it must be tried more often than
// that. It is not safe for concurrent use.
type Heartbeat struct {
	address string
	http    http.Client
	open    bool // the last reply left the connection open
}

// Heartbeat returns a tether, which connects when it is first tried. It must be closed.
func (s *Server) Heartbeat() *Heartbeat {
	t := &Heartbeat{address: s.address("/health"), http: *s.http}
	t.http.Transport, t.http.Timeout = s.http.Transport.(*http.Transport).Clone(), 30*time.Second
	return t
}

// Alive reports whether the server answers, over the same connection as the
// last time if it kept that one open.
func (t *Heartbeat) Alive(ctx context.Context) bool {
	wasOpen, reused := t.open, false
	t.open = false
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(c httptrace.GotConnInfo) { reused = c.Reused }})
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, t.address, nil)
	if err != nil {
		return false
	}
	response, err := t.http.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	_, err = io.CopyN(io.Discard, response.Body, 1<<20)
	t.open = errors.Is(err, io.EOF) && !response.Close
	// A proxy keeps its connection, and answers so for a server that is down.
	return (reused || !wasOpen) && response.StatusCode < http.StatusBadGateway
}

// Close drops the connection.
func (t *Heartbeat) Close() { t.http.CloseIdleConnections() }
