package client

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"syscall"
	"time"
)

// Dial opens every connection. Tests in simulated time replace it, as no socket works there.
var Dial = (&net.Dialer{Timeout: 10 * time.Second, KeepAlive: 15 * time.Second}).DialContext

// Health returns nil if the server is up. One with no /health is asked for its models.
func (s *Server) Health(ctx context.Context) error {
	err := s.Do(ctx, Call{Route: "/health", Lookup: true})
	if errors.Is(err, ErrNoRoute) {
		_, err = s.Models(ctx)
	}
	return err
}

// Gone reports whether nothing listens at the server's address, so that its
// process has ended. A server that hangs, or cannot be reached, is not gone.
func (s *Server) Gone(ctx context.Context) bool {
	u, err := url.Parse(s.root)
	if err != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	conn, err := Dial(ctx, "tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), u.Scheme)))
	if err == nil {
		conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}

// A Heartbeat is a connection of its own to a server. It ends with the server's
// process, and so shows a restart that nothing else does. Servers close a
// connection that idles for some seconds, so it must be tried more often than
// that. It is not safe for concurrent use.
type Heartbeat struct {
	address string
	http    http.Client
	open    bool // the last reply left the connection open
}

// Heartbeat returns a heartbeat, which connects when it is first tried. It must be closed.
func (s *Server) Heartbeat() *Heartbeat {
	h := &Heartbeat{address: s.address("/health"), http: *s.http}
	h.http.Transport, h.http.Timeout = s.http.Transport.(*http.Transport).Clone(), 30*time.Second
	return h
}

// Alive reports whether the server answers, over the same connection as the
// last time if it kept that one open.
func (h *Heartbeat) Alive(ctx context.Context) bool {
	wasOpen, reused := h.open, false
	h.open = false
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(c httptrace.GotConnInfo) { reused = c.Reused }})
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, h.address, nil)
	if err != nil {
		return false
	}
	response, err := h.http.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	_, err = io.CopyN(io.Discard, response.Body, 1<<20)
	h.open = errors.Is(err, io.EOF) && !response.Close
	// A proxy keeps its connection, and answers so for a server that is down.
	return (reused || !wasOpen) && response.StatusCode < http.StatusBadGateway
}

// Close drops the connection.
func (h *Heartbeat) Close() { h.http.CloseIdleConnections() }
