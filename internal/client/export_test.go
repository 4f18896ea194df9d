package client

import "net/http"

// SetTransport replaces the network.
func (s *Server) SetTransport(t http.RoundTripper) { s.http.Transport = t }
