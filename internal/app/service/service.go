// Package service is `rollout serve`: scored groups, and environments to step,
// over HTTP. openapi.yaml specifies it.
//
// A request supplies data only. Every path and URL that the service uses comes
// from its own settings, and a model's name is used only if the servers list it.
package service

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/inference/judge"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/listen"
	"github.com/memroll/memroll/internal/rollout"
	"github.com/memroll/memroll/internal/wire"
	"github.com/memroll/memroll/reward"
)

// TokenVariable is the environment variable that holds the service's token.
const TokenVariable = "MEMROLL_SERVE_TOKEN"

// grace is how long replies that are under way may take once the service stops.
const grace = 3 * time.Second

// Run serves until ctx ends, which is no error. It calls ready with the
// service's URL once requests are answered.
func Run(ctx context.Context, c config.Config, token string, log *slog.Logger, ready func(url string)) error {
	socket, url, err := bind(c.Serve, token, log)
	if err != nil {
		return err
	}
	defer socket.Close()
	s, err := open(ctx, c, log)
	if ctx.Err() != nil && err != nil {
		return nil //nolint:nilerr // stopped while starting
	} else if err != nil {
		return err
	}
	defer s.close()

	life, stop := context.WithCancelCause(context.Background())
	defer stop(nil)
	server := &http.Server{
		Handler:     s.handler(token),
		BaseContext: func(net.Listener) context.Context { return life },
		ErrorLog:    slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		// Over HTTP/1, the only protocol offered, reading's deadline ends with
		// the body. Writing's starts anew with each reply.
		ReadHeaderTimeout: min(10*time.Second, c.Serve.TransferTimeout),
		ReadTimeout:       c.Serve.TransferTimeout,
		WriteTimeout:      c.Serve.TransferTimeout,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(socket) }()
	ready(url)
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	stop(refuse(http.StatusServiceUnavailable, "stopping", "the service is stopping"))
	limited, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	if server.Shutdown(limited) != nil {
		_ = server.Close()
	}
	return err
}

// bind comes before any server is called, so that a mistake in it shows at once.
func bind(c config.Serve, token string, log *slog.Logger) (socket net.Listener, url string, err error) {
	address, loopback, err := listen.Resolve(c.Listen)
	if err != nil {
		return nil, "", err
	}
	if err := listen.RequireToken(address, token, TokenVariable); err != nil {
		return nil, "", err
	}
	if token != "" && strings.TrimSpace(token) == "" {
		return nil, "", fault.Inputf("%s holds only white space; give it a token, or unset it", TokenVariable)
	}
	secure, err := listen.ServerTLS(c.TLSCert, c.TLSKey)
	if err != nil {
		return nil, "", err
	}
	if socket, err = net.Listen("tcp", address); err != nil {
		return nil, "", fault.Inputf("%w; choose another address with --listen", err)
	}
	host, _, _ := net.SplitHostPort(address)
	_, port, _ := net.SplitHostPort(socket.Addr().String())
	address = net.JoinHostPort(host, port)
	if secure != nil {
		return tls.NewListener(socket, secure), "https://" + address, nil
	}
	if !loopback {
		log.Warn("without serve.tls_cert and serve.tls_key, the token and the tasks cross the network unencrypted")
	}
	return socket, "http://" + address, nil
}

// service is what the handlers share.
type service struct {
	config       config.Config
	log          *slog.Logger
	prompts      *wire.Prompts
	env          *env.Env
	budget       rollout.Budget
	scorer       reward.Scorer
	embedder     string
	closeParts   func()
	sampler      *sampler // nil without a policy
	environments *environments
	warnings     *onceLog
	metrics      *metrics
	// A request holds a place in one of these from before its body is read.
	groups, requests gate
}

func open(ctx context.Context, c config.Config, log *slog.Logger) (s *service, err error) {
	s = &service{
		config: c, log: log, warnings: &onceLog{log: log},
		budget: rollout.Budget{Context: c.Policy.ContextTokens, Completion: c.Sampling.MaxTokens},
		groups: newGate("serve.max_groups", c.Serve.MaxGroups), requests: newGate("serve.max_requests", c.Serve.MaxRequests),
	}
	if len(c.Policy.URLs) == 0 {
		err = s.openWithoutPolicy(ctx)
	} else {
		err = s.openWithPolicy(ctx)
	}
	if err != nil {
		return nil, err
	}
	embed.Announce(log, s.embedder)
	if s.sampler == nil {
		log.Info("serving environments only, as no --policy is given")
	} else {
		log.Info(fmt.Sprintf("serving environments, and groups of %d from %s", c.Rollout.GroupSize, s.sampler.metadata.Model))
	}
	s.environments = newEnvironments(c.Serve.MaxEnvironments, c.Serve.IdleTimeout)
	s.metrics = newMetrics(s)
	return s, nil
}

func (s *service) openWithPolicy(ctx context.Context) error {
	e, err := wire.OpenEngine(ctx, s.config, true, s.log)
	if err != nil {
		return err
	}
	if err := cmp.Or(e.Replicas.Down...); err != nil {
		e.Close()
		return fmt.Errorf("the policy: %w; start that replica, or leave it out of --policy", err)
	}
	s.prompts, s.env, s.scorer = e.Spec.Prompts, e.Options.Env, e.Options.Scorer
	s.budget.Context, s.embedder, s.closeParts = e.Spec.ContextTokens, e.Spec.Embedder, e.Close
	s.sampler = newSampler(e.Replicas, e.Options, e.Spec.Metadata())
	return nil
}

// openWithoutPolicy opens all that an environment needs, for callers who sample themselves.
func (s *service) openWithoutPolicy(ctx context.Context) (err error) {
	c := &s.config
	if c.Policy.Tokenizer == "" {
		return fault.Inputf("give --policy URL to serve groups and environments, or --tokenizer DIR|HUB-ID for environments alone")
	}
	s.prompts, err = wire.ReadPrompts(ctx, c, c.Policy.Tokenizer)
	if err != nil {
		return err
	}
	var embedder embed.Model
	var tools wire.Tools
	var j judge.Model
	s.closeParts, err = wire.Open(ctx, c, wire.Remote(c, s.log), wire.Want{Embedder: &embedder, Tools: &tools, Judge: &j})
	if err != nil {
		return err
	}
	if j.Service != nil {
		j.FailFast = true // the caller repeats its request
	}
	s.scorer, s.embedder = wire.Scorer(c, j), embedder.Name
	s.env, err = s.prompts.Environment(embedder.Embedder, tools.Web)
	if err != nil {
		s.closeParts()
	}
	return err
}

func (s *service) close() {
	s.environments.closeAll()
	s.closeParts()
}
