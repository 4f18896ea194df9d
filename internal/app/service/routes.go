package service

import (
	"context"
	_ "embed"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/platform/listen"
)

//go:embed openapi.yaml
var openAPI []byte

const (
	jsonType  = "application/json"
	arrowType = "application/vnd.apache.arrow.file"
)

// reply is a whole response, so that an error can never follow half of one.
type reply struct {
	status      int
	contentType string
	body        []byte
}

func jsonReply(status int, v any) (reply, error) {
	body, err := json.Marshal(v)
	return reply{status, jsonType, append(body, '\n')}, err
}

type endpoint func(*http.Request) (reply, error)

type route struct {
	method, path string
	handler      http.Handler
}

// routes are all but /healthz, which needs no token.
func (s *service) routes() []route {
	return []route{
		{"POST", "/v1/groups", s.answer(s.groups, s.postGroup)},
		{"POST", "/v1/environments", s.answer(s.requests, s.reset)},
		{"GET", "/v1/environments/{id}", s.answer(s.requests, s.observe)},
		{"DELETE", "/v1/environments/{id}", s.answer(gate{}, s.closeEnvironment)},
		{"POST", "/v1/environments/{id}/step", s.answer(s.requests, s.step)},
		{"GET", "/v1/info", s.answer(gate{}, s.info)},
		{"GET", "/metrics", promhttp.HandlerFor(s.metrics.registry, promhttp.HandlerOpts{})},
		{"GET", "/openapi.yaml", s.answer(gate{}, func(*http.Request) (reply, error) {
			return reply{http.StatusOK, "application/yaml", openAPI}, nil
		})},
	}
}

func (s *service) handler(token string) http.Handler {
	api, methods := http.NewServeMux(), map[string][]string{}
	for _, r := range s.routes() {
		api.Handle(r.method+" "+r.path, r.handler)
		methods[r.path] = append(methods[r.path], r.method)
	}
	for path, allowed := range methods {
		allow := strings.Join(allowed, ", ")
		api.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Allow", allow)
			s.fail(w, r, refuse(http.StatusMethodNotAllowed, "wrong_method", "%s takes %s", path, allow))
		})
	}
	api.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		s.fail(w, r, refuse(http.StatusNotFound, "no_route", "there is no such route; /openapi.yaml lists them"))
	})

	guarded := listen.Bearer(token, api)
	if token == "" {
		guarded = s.localPrograms(api)
	}
	root := http.NewServeMux()
	root.Handle("GET /healthz", s.answer(gate{}, func(*http.Request) (reply, error) {
		return jsonReply(http.StatusOK, map[string]string{"status": "ok"})
	}))
	root.Handle("/", guarded)
	return s.metrics.count(root)
}

// localPrograms keeps web pages from a service that has no token. A page on
// another site shows in Origin or Sec-Fetch-Site, and one whose name was
// pointed at 127.0.0.1 shows in Host.
func (s *service) localPrograms(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		site := r.Header.Get("Sec-Fetch-Site")
		switch {
		case !listen.IsLoopback((&url.URL{Host: r.Host}).Hostname()):
			s.fail(w, r, refuse(http.StatusForbidden, "forbidden", "without %s the service answers only as localhost or a loopback address, and the Host header names another", TokenVariable))
		case r.Header["Origin"] != nil, site != "" && site != "none":
			s.fail(w, r, refuse(http.StatusForbidden, "forbidden", "the service takes no requests from web pages"))
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// gate bounds the requests of one kind. The zero value admits all.
type gate struct {
	setting string
	places  chan struct{}
}

func newGate(setting string, n int) gate { return gate{setting, make(chan struct{}, n)} }

func (s *service) answer(g gate, e endpoint) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if g.places != nil {
			select {
			case g.places <- struct{}{}:
				defer func() { <-g.places }()
			default:
				s.fail(w, r, refuse(http.StatusTooManyRequests, "busy", "%d such requests are in progress (%s); send this one again shortly", cap(g.places), g.setting))
				return
			}
		}
		result, err := e(r)
		if err != nil {
			s.fail(w, r, err)
			return
		}
		s.send(w, result)
	})
}

func (s *service) fail(w http.ResponseWriter, r *http.Request, err error) {
	p := explain(err)
	switch {
	case p.status < statusCallerLeft:
	case r.Context().Err() != nil: // what failed was only cancelled
		p = explain(context.Cause(r.Context()))
	default:
		s.log.Warn(r.Pattern + ": " + p.Message)
	}
	if p.status == http.StatusTooManyRequests || p.status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	// Many clients read nothing until they have sent all, and would see a broken
	// pipe in place of the reason.
	if r.Header.Get("Expect") == "" {
		_, _ = io.CopyN(io.Discard, r.Body, 8*s.maxBody())
	}
	result, _ := jsonReply(p.status, map[string]*problem{"error": p}) // two strings
	s.send(w, result)
}

func (s *service) send(w http.ResponseWriter, r reply) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(s.config.Serve.TransferTimeout))
	if r.contentType != "" {
		w.Header().Set("Content-Type", r.contentType)
		w.Header().Set("Content-Length", strconv.Itoa(len(r.body)))
		w.Header().Set("X-Content-Type-Options", "nosniff")
	}
	w.WriteHeader(r.status)
	_, _ = w.Write(r.body) // a caller that has left needs no reply
}

func (s *service) info(*http.Request) (reply, error) {
	c := &s.config
	info := map[string]any{
		"model": nil, "group_size": c.Rollout.GroupSize, "tokenizer_hash": s.prompts.Tokenizer.Hash(), "chat_template_kwargs": map[string]any{},
		"embedder": s.embedder, "reward": c.Reward.Metric, "phase": c.Reward.Phase, "idle_seconds": c.Serve.IdleTimeout.Seconds(),
	}
	if s.sampler != nil {
		info["model"] = s.sampler.metadata.Model
	}
	if args := llm.ThinkingArgs(c.Policy.Thinking); args != nil {
		info["chat_template_kwargs"] = args
	}
	return jsonReply(http.StatusOK, info)
}
