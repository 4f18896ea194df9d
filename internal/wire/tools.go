package wire

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/data/tasklist"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/inference/retrieval"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/timeuse"
	"github.com/memroll/memroll/internal/web"
	"github.com/memroll/memroll/reward"
)

// Tools serve web tasks. They must be closed. The zero value stands for no back end.
type Tools struct {
	Web env.Tools
	// Name identifies what is searched, and About describes it.
	Name, About string
	// Identity names all that decides what the tools give.
	Identity string

	end context.CancelFunc
}

// OpenTools opens the back end that c names, if any.
func OpenTools(ctx context.Context, c *config.Config, embedder embed.Model, log *slog.Logger) (Tools, error) {
	if !c.Web.On() {
		return Tools{}, nil
	}
	life, end := context.WithCancel(context.Background())
	tools, err := web.Open(ctx, life, web.Options{
		Settings: c.Web, OutageTimeout: c.Rollout.OutageTimeout, Log: log,
		Retrieval: retrieval.Options{Embedder: embedder.Embedder, QueryInstruction: c.QueryInstruction(), Hybrid: true},
	})
	if err != nil {
		end()
		return Tools{}, err
	}
	identity := fmt.Sprintf("%s; %d results, %d KB", tools.Name, c.Web.Results, c.Web.PageKB)
	if c.Web.Backend == web.BackendLocal {
		identity += fmt.Sprintf("; by %s after %q", embedder.Name, c.QueryInstruction())
	}
	return Tools{Web: tools, Name: tools.Name, About: tools.About, Identity: identity, end: end}, nil
}

// Close ends the calls that are under way.
func (t Tools) Close() {
	if t.end != nil {
		t.end()
	}
}

// timedTools count the time for which trajectories wait for them.
type timedTools struct {
	tools env.Tools
	clock *timeuse.Clock
}

func (t timedTools) Search(ctx context.Context, query string) ([]env.Link, error) {
	t.clock.Add(timeuse.Web, 1)
	defer t.clock.Add(timeuse.Web, -1)
	return t.tools.Search(ctx, query)
}

func (t timedTools) Open(ctx context.Context, url string) (env.Page, error) {
	t.clock.Add(timeuse.Web, 1)
	defer t.clock.Add(timeuse.Web, -1)
	return t.tools.Open(ctx, url)
}

// OpenTasks opens the tasks that s names, and refuses those that need tools
// which c does not give, or that lack the label of one of its reward terms.
func OpenTasks(c *config.Config, s tasklist.Settings) (*tasklist.List, error) {
	open := tasklist.Open
	if c.Env.Module != "" {
		open = tasklist.OpenModule
	}
	tasks, err := open(s, c.Seed)
	if err != nil {
		return nil, err
	}
	if err := c.Web.Serves(env.NeedTools(tasks.Environments()...)); err != nil {
		return nil, errors.Join(err, tasks.Close())
	}
	// Held-out tasks and those of an earlier stage may do without.
	own := slices.Equal(s.Files, c.Tasks.Files)
	if own && c.Reward.Terms.Has(reward.TermWithdrawn) && !tasks.Withdrawn() {
		return nil, errors.Join(fault.Input(reward.ErrNoWithdrawn), tasks.Close())
	}
	return tasks, nil
}
