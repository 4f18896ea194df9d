package wire

import (
	"context"
	"fmt"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/inference/retrieval"
	"github.com/memroll/memroll/internal/platform/timeuse"
	"github.com/memroll/memroll/internal/web"
)

// OpenWeb gives r the tools that its settings name, if any. It needs r's embedder.
func (r *Rig) OpenWeb(ctx context.Context) error {
	c := &r.Config
	if !c.Web.On() {
		return nil
	}
	tools, err := web.Open(ctx, r.life, web.Options{
		Settings: c.Web, OutageTimeout: c.Rollout.OutageTimeout, Log: r.Log,
		Retrieval: retrieval.Options{Embedder: r.Embedder, QueryInstruction: c.QueryInstruction(), Hybrid: true},
	})
	if err == nil {
		r.Web, r.WebName, r.WebAbout = tools, tools.Name, tools.About
	}
	return err
}

// WebIdentity names all that decides what r's tools give.
func (r *Rig) WebIdentity() string {
	c := &r.Config
	identity := fmt.Sprintf("%s; %d results, %d KB", r.WebName, c.Web.Results, c.Web.PageKB)
	if c.Web.Backend == web.BackendLocal {
		identity += fmt.Sprintf("; by %s after %q", r.EmbedderName, c.QueryInstruction())
	}
	return identity
}

// Tools returns r's tools as an environment takes them. They may be handed out
// before r.Web is set, and are nil if the settings name no back end.
func (r *Rig) Tools() env.Tools {
	if !r.Config.Web.On() {
		return nil
	}
	return timedTools{r}
}

type timedTools struct{ r *Rig }

func (t timedTools) Search(ctx context.Context, query string) ([]env.Link, error) {
	t.r.Clock.Add(timeuse.Web, 1)
	defer t.r.Clock.Add(timeuse.Web, -1)
	return t.r.Web.Search(ctx, query)
}

func (t timedTools) Open(ctx context.Context, url string) (env.Page, error) {
	t.r.Clock.Add(timeuse.Web, 1)
	defer t.r.Clock.Add(timeuse.Web, -1)
	return t.r.Web.Open(ctx, url)
}

// unconnected stands for the tools where prompts are only measured.
type unconnected struct{ env.Tools }
