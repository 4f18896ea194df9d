package launch

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
)

// Options say how a [Group] is run.
type Options struct {
	Settings
	// Logs is the folder of the servers' logs. With none they get a temporary
	// one, which is kept only if a server has died.
	Logs string
	Log  *slog.Logger
	// Fail is told why a server is given up on, after the start.
	Fail func(error)
}

// A Group is servers that are kept running, each at one address, until it is stopped.
//
// Its invariant: a server loads only while nothing else claims memory on its GPUs.
// A loading server sizes its cache by what is free, and it cannot be put to sleep.
type Group struct {
	o         Options
	temporary bool
	servers   []*server
	end       context.CancelFunc
	running   sync.WaitGroup
	// turns has a unit for each server, which it holds while it loads. One that
	// loads alone takes them all, and so does Hold.
	turns *semaphore.Weighted

	mu   sync.Mutex
	held bool
}

// progressEvery is how often the user hears of servers that are still loading.
const progressEvery = 20 * time.Second

// Start returns once all the servers answer. If one does not, none is left running.
func Start(ctx context.Context, servers []Server, o Options) (_ *Group, err error) {
	g := &Group{o: o, temporary: o.Logs == "", turns: semaphore.NewWeighted(int64(len(servers)))}
	if g.temporary {
		g.o.Logs, err = os.MkdirTemp("", "memroll-servers-")
	} else {
		err = os.MkdirAll(o.Logs, 0o777)
	}
	if err != nil {
		return nil, fmt.Errorf("the servers' logs: %w", err)
	}
	// Only Stop ends the servers, since an interrupted command may still call them.
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	g.end = end
	defer func() {
		if err != nil {
			g.Stop()
		}
	}()
	for _, described := range servers {
		s, err := newServer(described, filepath.Join(g.o.Logs, described.Name+".log"), &g.o)
		if err != nil {
			return nil, err
		}
		g.servers = append(g.servers, s)
	}
	o.Log.Info("the servers' logs are in " + g.o.Logs)
	if err := g.loadAll(ctx); err != nil {
		return nil, err
	}
	for _, s := range g.servers {
		g.running.Go(func() { g.supervise(life, s) })
	}
	return g, nil
}

// loadAll starts the servers that load alone, and then the others side by side.
func (g *Group) loadAll(ctx context.Context) error {
	began, done := time.Now(), make(chan error, 1)
	go func() {
		var together []*server
		for _, s := range g.servers {
			if !s.Alone {
				together = append(together, s)
			} else if err := s.loadFirst(ctx); err != nil {
				done <- err
				return
			}
		}
		loading, ctx := errgroup.WithContext(ctx)
		for _, s := range together {
			loading.Go(func() error { return s.loadFirst(ctx) })
		}
		done <- loading.Wait()
	}()
	for tick := time.Tick(progressEvery); ; {
		select {
		case <-tick:
			g.o.Log.Info(g.progress(time.Since(began)))
		case err := <-done:
			return g.explain(err)
		}
	}
}

func (g *Group) progress(elapsed time.Duration) string {
	ready, news := 0, ""
	for _, s := range g.servers {
		up, line := s.state()
		if up {
			ready++
		} else if news == "" && line != "" {
			news = fmt.Sprintf("; %s: %.160s", s.Name, strings.TrimSpace(line))
		}
	}
	return fmt.Sprintf("%d of %d servers are ready after %v%s", ready, len(g.servers), elapsed.Round(time.Second), news)
}

// URL returns the address of the server with this index. A restart keeps it.
func (g *Group) URL(index int) string { return g.servers[index].url }

// Hold waits until no server is loading, and lets none restart until [Group.Release].
// It is for a caller that is about to give their GPUs to another process.
func (g *Group) Hold(ctx context.Context) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.held {
		return nil
	}
	if !g.turns.TryAcquire(g.all()) {
		g.o.Log.Info("the trainer waits for a server that is loading on its GPUs")
		if g.turns.Acquire(ctx, g.all()) != nil {
			return context.Cause(ctx)
		}
	}
	g.held = true
	return nil
}

// Release ends a [Group.Hold], if there is one.
func (g *Group) Release() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.held {
		g.turns.Release(g.all())
	}
	g.held = false
}

func (g *Group) all() int64 { return int64(len(g.servers)) }

// Stop ends every server, and all that they started.
func (g *Group) Stop() {
	g.end()
	g.running.Wait()
	var stopping sync.WaitGroup
	clean := true
	for _, s := range g.servers {
		clean = clean && len(s.deaths) == 0
		stopping.Go(s.close)
	}
	stopping.Wait()
	if g.temporary && clean {
		_ = os.RemoveAll(g.o.Logs)
	}
}
