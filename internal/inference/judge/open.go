package judge

import (
	"context"
	"fmt"

	"github.com/memroll/memroll/internal/inference/backends"
	"github.com/memroll/memroll/internal/inference/backends/chat"
	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/inference/remote"
	"github.com/memroll/memroll/internal/platform/timeuse"
)

// Model is a judge on its server. It must be closed. The zero value stands for no judge.
type Model struct {
	*Judge
	*remote.Service
	// Served is the model as its server lists it.
	Served client.Model
	// Ask puts any question to the model, within the same bounds as the verdicts.
	Ask func(ctx context.Context, prompt string) (string, error)
}

// Dial returns the client of the server that s names.
func Dial(s Settings, o remote.Options) (*client.Server, error) {
	return remote.Judge.Dial(s.URL, s.Timeout, s.Attempts, o)
}

// Open connects to the judge that s names, and checks that it answers.
func Open(ctx context.Context, s Settings, o remote.Options) (_ Model, err error) {
	server, err := Dial(s, o)
	if err != nil {
		return Model{}, err
	}
	defer func() {
		if err != nil {
			server.Close()
			err = fmt.Errorf("the judge: %w", err)
		}
	}()
	model := backends.Open(server, llm.Chat)
	served, err := model.Model(client.Limit(ctx, remote.StartUp), s.Model)
	if err != nil {
		return Model{}, err
	}
	askOnce, err := chat.Asker(ctx, model, served.ID)
	if err != nil {
		return Model{}, err
	}
	probe := func(ctx context.Context) error {
		_, err := askOnce(ctx, "Reply with the one word OK.")
		return err
	}
	// A wrong key must show now, and not when the first trajectory is over.
	if err := probe(ctx); err != nil {
		return Model{}, err
	}
	service := remote.NewService("the judge", server, s.Concurrency, probe, o)
	ask := func(ctx context.Context, prompt string) (reply string, err error) {
		o.Clock.Add(timeuse.Judge, 1)
		defer o.Clock.Add(timeuse.Judge, -1)
		err = service.Do(ctx, func() error {
			reply, err = askOnce(ctx, prompt)
			return err
		})
		return reply, err
	}
	return Model{Judge: New(ask), Service: service, Served: served, Ask: ask}, nil
}
