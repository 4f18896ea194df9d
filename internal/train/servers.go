package train

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/memroll/memroll/internal/child"
	"github.com/memroll/memroll/internal/client"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/rig"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/weights"
)

// startServer runs the local server and points c at it. If it dies, so does the run.
func startServer(ctx context.Context, fail context.CancelCauseFunc, c *config.Config, log *slog.Logger) (stop func(), err error) {
	args := []string{"serve", "--model=" + c.Trainer.Model, "--port=0", "--logprobs-mode=processed_logprobs"}
	if c.Policy.Model != "" {
		args = append(args, "--served-model-name="+c.Policy.Model)
	}
	embeds := c.Embedder.URL == "" && c.Embedder.Model != ""
	if embeds {
		args = append(args, "--embedding-model="+c.Embedder.Model)
	}
	log.Info("starting the local server with " + c.Trainer.Model)
	server, err := child.Start("the local server", nil, append(args, c.Train.ServerArgs...)...)
	if err != nil {
		return nil, err
	}
	url, err := server.URL(ctx)
	if err != nil {
		server.Stop()
		return nil, err
	}
	if c.Policy.URLs = []string{url}; embeds {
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
	return func() { close(stopping); server.Stop() }, nil
}

// rouseServers wakes servers that an earlier process left asleep or paused.
func rouseServers(ctx context.Context, c *config.Config, dir string, log *slog.Logger) error {
	servers, err := rig.DialPolicy(c)
	if err != nil {
		return err
	}
	// A trainer that we did not start may be using their GPUs at this moment.
	if folder, err := runfolder.Inspect(dir); err == nil && c.Train.Placement == config.Colocated && !c.Train.StartTrainer {
		batches, err := folder.Batches()
		if err != nil {
			return err
		}
		if newest, _ := latest(dir); newest < len(batches) {
			log.Info(fmt.Sprintf("waiting for the trainer to publish version %d before the servers are woken", len(batches)))
		}
		if err := newTrainer(dir, c.Train.TrainerTimeout, log).watch(ctx, len(batches)); err != nil {
			return err
		}
	}
	var g errgroup.Group
	for _, s := range servers {
		g.Go(func() error {
			defer s.Close()
			if err := s.With(client.Options{Timeout: 20 * time.Second, Attempts: 3}).Health(ctx); err != nil {
				return nil //nolint:nilerr // the rig's probes report it, and decide whether the run can do without
			}
			return weights.Rouse(ctx, s, c.Policy.Model)
		})
	}
	if err := g.Wait(); err != nil {
		return fmt.Errorf("the policy: %w", err)
	}
	return nil
}
