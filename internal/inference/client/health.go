package client

import (
	"cmp"
	"context"
	"errors"
	"net"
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
