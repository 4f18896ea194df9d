// Package client talks to model servers: vLLM, memroll-trainer's local server,
// and for chat and embeddings anything that speaks OpenAI's protocol.
//
// Every call has a deadline for each attempt, a bounded number of attempts and a
// bound on the size of the reply. A reply is returned only after it has passed
// its checks. The package knows nothing of prompts, episodes or rewards.
package client

import (
	"cmp"
	"encoding/base64"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/memroll/memroll/internal/fault"
)

// Options are a server's limits. A zero value takes the default.
type Options struct {
	Timeout  time.Duration // for each attempt; 10 minutes, as a long completion may queue first
	Attempts int           // for each call, the first included; 6
	Backoff  time.Duration // the first wait, doubled each time and jittered; 500 ms
	APIKey   string        // sent as a bearer token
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
	*endpoint
	limits Options // without the key
}

// An endpoint is what the views of one server share.
type endpoint struct {
	root     string // before routes such as /tokenize
	api      string // before OpenAI's routes
	query    string // may hold a key, so it is never shown
	auth     string
	secrets  []string
	http     *http.Client
	maxReply int64

	family  atomic.Int32
	refused sync.Map // refusal → nothing
	schemas atomic.Int32
}

var versionSegment = regexp.MustCompile(`/v\d[a-z0-9]*(/|$)`)

// New returns the server at rawURL, which may lack the scheme or /v1. It makes
// no request. Credentials in the URL are sent, and never shown.
func New(rawURL string, o Options) (*Server, error) {
	u, err := parseURL(rawURL)
	if err != nil {
		return nil, err
	}
	e := &endpoint{query: u.RawQuery, maxReply: maxReply}

	path := strings.TrimRight(u.EscapedPath(), "/")
	for _, route := range []string{chatRoute, completionsRoute, embeddingsRoute, modelsRoute} {
		if strings.HasSuffix(path, route) {
			path = strings.TrimSuffix(path, route) + "/v1"
		}
	}
	origin := u.Scheme + "://" + u.Host
	e.root = origin + strings.TrimSuffix(path, "/v1")
	e.api = e.root + "/v1"
	if versionSegment.MatchString(path) { // such as /v1beta/openai
		e.api = origin + path
	}
	if err := e.setCredentials(u, strings.TrimSpace(o.APIKey)); err != nil {
		return nil, err
	}

	s := (&Server{endpoint: e, limits: defaults}).With(o)
	e.http = &http.Client{
		Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         (&net.Dialer{Timeout: 10 * time.Second, KeepAlive: 15 * time.Second}).DialContext,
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

// parseURL never quotes raw, as a malformed URL can hold a password anywhere.
func parseURL(raw string) (*url.URL, error) {
	const example = "write it like http://127.0.0.1:8000"
	raw = strings.TrimSpace(raw)
	if raw == "" {
		return nil, fault.Inputf("the server's URL is empty; %s", example)
	}
	if !strings.Contains(raw, "://") {
		raw = "http://" + raw
	}
	u, err := url.Parse(raw)
	if err != nil || u.Hostname() == "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") && u.User == nil && u.Port() != "" {
		return nil, fault.Inputf("the server's URL is malformed; %s, and percent-encode any password", example)
	}
	if u.Scheme != "http" && u.Scheme != "https" {
		return nil, fault.Inputf("the server's URL must start with http:// or https://; %s", example)
	}
	if port, err := strconv.ParseUint(cmp.Or(u.Port(), "1"), 10, 16); err != nil || port == 0 {
		return nil, fault.Inputf("the server's URL has a port outside 1 to 65535; %s", example)
	}
	return u, nil
}

func (e *endpoint) setCredentials(u *url.URL, key string) error {
	if strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r > '~' }) {
		return fault.Inputf("the API key holds a control or non-ASCII character; set it again")
	}
	secrets := []string{key, u.RawQuery}
	if key != "" {
		e.auth = "Bearer " + key
	}
	if u.User != nil {
		password, _ := u.User.Password()
		basic := base64.StdEncoding.EncodeToString([]byte(u.User.Username() + ":" + password))
		e.auth = "Basic " + basic
		secrets = append(secrets, basic, cmp.Or(password, u.User.Username()))
	}
	for _, values := range u.Query() {
		secrets = append(secrets, values...)
	}
	// Hiding a placeholder key such as "x" would only garble messages.
	e.secrets = slices.DeleteFunc(secrets, func(s string) bool { return len(s) < 4 })
	slices.SortFunc(e.secrets, func(a, b string) int { return len(b) - len(a) })
	return nil
}

// URL returns the server's address without /v1 and without credentials.
func (s *Server) URL() string { return s.root }

// String returns [Server.URL], so that printing a Server shows no secret.
func (s *Server) String() string { return s.root }

// With returns the same server under another Timeout, Attempts or Backoff. Zero
// values keep the present ones. The two share their connections and their key.
func (s *Server) With(o Options) *Server {
	return &Server{endpoint: s.endpoint, limits: Options{
		Timeout:  cmp.Or(max(o.Timeout, 0), s.limits.Timeout),
		Attempts: cmp.Or(max(o.Attempts, 0), s.limits.Attempts),
		Backoff:  cmp.Or(max(o.Backoff, 0), s.limits.Backoff),
	}}
}

// Close drops idle connections. The server stays usable.
func (s *Server) Close() { s.http.CloseIdleConnections() }

// address returns the full URL of a route, which may have a query.
func (e *endpoint) address(route string) string {
	address := e.root + route
	if rest, ok := strings.CutPrefix(route, "/v1"); ok {
		address = e.api + rest
	}
	switch {
	case e.query == "":
		return address
	case strings.Contains(route, "?"):
		return address + "&" + e.query
	}
	return address + "?" + e.query
}
