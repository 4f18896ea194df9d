// Package service is `rollout serve`: scored groups, and environments to step,
// over HTTP. openapi.yaml specifies it.
//
// A request supplies data only. Every path and URL that the service uses comes
// from its own settings, and a model's name is used only if the servers list it.
package service

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/listen"
	"github.com/memroll/memroll/internal/wire"
)

// TokenVariable is the environment variable that holds the service's token.
const TokenVariable = "MEMROLL_SERVE_TOKEN"

// grace is how long replies that are under way may take once the service stops.
const grace = 3 * time.Second

// Run serves until ctx ends, which is no error. It calls ready with the
// service's URL once requests are answered.
func Run(ctx context.Context, c config.Config, token string, log *slog.Logger, ready func(url string)) (err error) {
	socket, url, err := bind(c.Serve, token, log)
	if err != nil {
		return err
	}
	defer socket.Close()
	job := wire.PolicyJob(&c) // the client's trainer loads its weights on these servers
	job.Reload, job.AdapterRank = c.Trainer.LoRARank == 0, c.Trainer.LoRARank
	var s *service
	serving, servers, err := wire.Launch(ctx, &c, wire.LaunchOptions{Job: job}, log)
	defer servers.Close(&err)
	if err == nil {
		s, err = open(serving, c, log)
	}
	if ctx.Err() != nil && err != nil {
		return nil //nolint:nilerr // stopped while starting
	}
	if err != nil {
		return err
	}
	defer s.closeParts()
	defer s.environments.closeAll()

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
	case <-serving.Done():
		if ctx.Err() == nil {
			err = context.Cause(serving)
		}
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
	address, loopback, err := listen.Resolve(c.Listen, token, TokenVariable)
	if err != nil {
		return nil, "", err
	}
	if token != "" && strings.TrimSpace(token) == "" {
		return nil, "", fault.Inputf("%s holds only white space; give it a token, or unset it", TokenVariable)
	}
	secure, err := listen.ServerTLS(c.TLSCert, c.TLSKey)
	if err != nil {
		return nil, "", err
	}
	socket, err = net.Listen("tcp", address)
	if err != nil {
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
