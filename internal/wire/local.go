package wire

import (
	"context"
	"log/slog"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/platform/child"
)

// LocalEmbedder returns the embedding model that the local server must load, if any.
func LocalEmbedder(c *config.Config) string {
	if c.Embedder.URL != "" {
		return ""
	}
	return c.Embedder.Model
}

// StartLocal runs the local server with model and flags, and points c at it.
// If the server dies before stop is called, fail is told why.
func StartLocal(ctx context.Context, fail context.CancelCauseFunc, c *config.Config, log *slog.Logger, model string, flags ...string) (stop func(), err error) {
	args, embedder := append([]string{"serve", "--model=" + model, "--port=0"}, flags...), LocalEmbedder(c)
	if embedder != "" {
		args = append(args, "--embedding-model="+embedder)
	}
	log.Info("starting the local server with " + model)
	server, err := child.Start("the local server", nil, append(args, c.Train.ServerArgs...)...)
	if err != nil {
		return nil, err
	}
	url, err := server.URL(ctx)
	if err != nil {
		server.Stop()
		return nil, err
	}
	c.Policy.URLs = []string{url}
	if embedder != "" {
		c.Embedder.URL = url
	}
	stopping := make(chan struct{})
	go func() {
		select {
		case <-server.Exited():
			fail(server.Death())
		case <-stopping:
		}
	}()
	return func() {
		close(stopping)
		server.Stop()
	}, nil
}
