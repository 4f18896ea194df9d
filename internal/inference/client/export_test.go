package client

import "net/http"

// SetTransport replaces the network.
func (s *Server) SetTransport(t http.RoundTripper) { s.http.Transport = t }

// SetMaxReply lowers the bound on a reply.
func (s *Server) SetMaxReply(bytes int64) { s.maxReply = bytes }
