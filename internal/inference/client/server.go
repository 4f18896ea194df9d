// Package client is the HTTP client that every model server is reached through.
// It also has the routes that all kinds of server share: the list of models,
// embeddings and reranking.
//
// Every call has a deadline for each attempt, a bounded number of attempts and a
// bound on the size of the reply. A reply is returned only after it has passed
// its checks. The package knows nothing of prompts, weights or kinds of server.
package client

import (
	"cmp"
	"context"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/safeurl"
)

// Options are a server's limits and keys. A zero value takes the default.
type Options struct {
	Timeout  time.Duration // for each attempt; 10 minutes, as a long completion may queue first
	Attempts int           // for each call, the first included; 6
	Backoff  time.Duration // the first wait, doubled each time and jittered; 500 ms
	// Patience is how long a call waits out a rate limit before a 429 counts
	// as a failed attempt. By default it does so at once.
	Patience time.Duration

	APIKey      string // the server's own, sent with every request as a bearer token
	KeyVariable string // where APIKey comes from, for errors to name
	// SharedKey stands in for a missing APIKey, but only after a 401 or 403,
	// and only over TLS or loopback.
	SharedKey string

	// OneRoute says that the URL is that of the server's only route, which is then called "".
	OneRoute bool
}

var defaults = Options{Timeout: 10 * time.Minute, Attempts: 6, Backoff: 500 * time.Millisecond}

const (
	// vLLM closes a connection after 5 idle seconds, and a request sent just then is reset.
	idleTimeout = 3 * time.Second
	// Open connections are not capped, so that a control call never queues behind completions.
	idleConnections = 4096
	// lookupTimeout bounds an attempt at a route that does no model work.
	lookupTimeout = 30 * time.Second
)

// A Server is one model server. It is safe for concurrent use.
type Server struct {
	limits Options // without the keys

	root   string // before routes such as /tokenize
	api    string // before OpenAI's routes
	query  string // may hold a key, so it is never shown
	public string // root as it may be shown
	credentials
	http     *http.Client
	maxReply int64

	models    atomic.Pointer[Models] // the last list seen
	listing   *semaphore.Weighted    // held while the first list is asked for
	listers   sync.Map               // owner → Lister
	fields    knownFields
	throttled sync.Once // the warning of a rate limit
}

var versionSegment = regexp.MustCompile(`/v\d[a-z0-9]*(/|$)`)

// New returns the server at rawURL, which may lack the scheme or /v1. It makes
// no request. Credentials in the URL are sent, and never shown.
func New(rawURL string, o Options) (*Server, error) {
	u, err := safeurl.Parse(rawURL)
	if err != nil {
		return nil, err
	}
	if safeurl.Incomplete(rawURL) {
		return nil, fault.Inputf("%s was stored without a part of its path, which may be a key; give the whole URL again", safeurl.Public(rawURL))
	}
	s := &Server{limits: defaults.with(o), query: u.RawQuery, maxReply: maxReply, listing: semaphore.NewWeighted(1)}
	s.fields.probing = semaphore.NewWeighted(1)

	path := strings.TrimRight(u.EscapedPath(), "/")
	for _, route := range []string{"/v1/chat/completions", "/v1/completions", embeddingsRoute, modelsRoute} {
		if strings.HasSuffix(path, route) {
			path = strings.TrimSuffix(path, route) + "/v1"
		}
	}
	origin := u.Scheme + "://" + u.Host
	s.root = origin + strings.TrimSuffix(path, "/v1")
	s.api = s.root + "/v1"
	if versionSegment.MatchString(path) { // such as /v1beta/openai
		s.api = origin + path
	}
	shown, _ := safeurl.Path(strings.TrimSuffix(path, "/v1"))
	if o.OneRoute {
		s.root = origin + u.EscapedPath()
		shown, _ = safeurl.Path(u.EscapedPath())
	}
	s.public = origin + shown
	if err := s.read(u, o); err != nil {
		return nil, err
	}

	dial := Dial
	if o.OneRoute && u.Scheme == "http" { // a user's own small server, with no proxy before it
		dial = dialInTurn(s.limits.Timeout)
	}
	s.http = &http.Client{
		Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         dial,
			TLSHandshakeTimeout: 10 * time.Second,
			IdleConnTimeout:     idleTimeout,
			MaxIdleConnsPerHost: idleConnections,
			DisableCompression:  true,
			WriteBufferSize:     32 << 10, // a step's request then leaves in one system call
		},
		// Following one would turn a POST into a GET, or send the prompt elsewhere.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return s, nil
}

// URL returns the server's address without /v1, in its [Public] form.
func (s *Server) URL() string { return s.public }

// String returns [Server.URL], so that printing a Server shows no secret.
func (s *Server) String() string { return s.public }

type limitsKey struct{}

// Limit returns a context under which calls have o's limits in place of their
// server's. Zero values keep the present ones, and o's keys are ignored.
func Limit(ctx context.Context, o Options) context.Context {
	outer, _ := ctx.Value(limitsKey{}).(Options)
	return context.WithValue(ctx, limitsKey{}, outer.with(o))
}

func (s *Server) limitsUnder(ctx context.Context) Options {
	o, _ := ctx.Value(limitsKey{}).(Options)
	return s.limits.with(o)
}

func (o Options) with(other Options) Options {
	return Options{
		Timeout:  cmp.Or(max(other.Timeout, 0), o.Timeout),
		Attempts: cmp.Or(max(other.Attempts, 0), o.Attempts),
		Backoff:  cmp.Or(max(other.Backoff, 0), o.Backoff),
		Patience: cmp.Or(max(other.Patience, 0), o.Patience),
	}
}

// Close drops idle connections. The server stays usable.
func (s *Server) Close() { s.http.CloseIdleConnections() }

// address returns the full URL of a route, which may have a query.
func (s *Server) address(route string) string {
	address := s.root + route
	if rest, ok := strings.CutPrefix(route, "/v1"); ok {
		address = s.api + rest
	}
	switch {
	case s.query == "":
		return address
	case strings.Contains(route, "?"):
		return address + "&" + s.query
	}
	return address + "?" + s.query
}
