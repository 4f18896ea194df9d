package embed

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/probe"
	"github.com/memroll/memroll/internal/inference/remote"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/timeuse"
	"github.com/memroll/memroll/store"
)

// LexicalName stands for the built-in embedder where a model is named.
const LexicalName = "built-in lexical"

// Model is an embedder that is ready for use. It must be closed.
type Model struct {
	store.Embedder
	Name string
	// URL is its server's address without any key, and Origin is as
	// [remote.Origin] gives it. The built-in embedder has neither.
	URL, Origin string
}

// Dial returns the client of the server that s names, or nil for the built-in embedder.
func Dial(s Settings, o remote.Options) (*client.Server, error) {
	switch {
	case s.URL != "":
		return remote.Embedder.Dial(s.URL, s.Timeout, s.Attempts, o)
	case s.Model != "":
		return nil, fault.Inputf("embedder.model is %s, so give its server with --embedder URL", s.Model)
	}
	return nil, nil
}

// Open connects to the server that s names and checks it. With none, it returns
// the built-in embedder.
func Open(ctx context.Context, s Settings, o remote.Options) (Model, error) {
	server, err := Dial(s, o)
	if err != nil {
		return Model{}, err
	}
	if server == nil {
		return Model{Embedder: Lexical(DefaultLexicalSize), Name: LexicalName}, nil
	}
	report, _ := probe.Embedder(ctx, server, s.Model)
	if report.Err != nil {
		server.Close()
		return Model{}, fmt.Errorf("the embedder: %w", report.Err)
	}
	service := remote.NewService("the embedder", server, s.Concurrency, func(ctx context.Context) error {
		_, err := server.Embed(client.Limit(ctx, client.Options{Attempts: 2}), report.Model, []string{"probe"}, s.Truncate)
		return err
	}, o)
	call := func(ctx context.Context, texts []string) (vectors [][]float32, err error) {
		err = service.Do(ctx, func() error {
			vectors, err = server.Embed(ctx, report.Model, texts, s.Truncate)
			return err
		})
		if err == nil && len(vectors[0]) != report.Size { // the others are of the first one's size
			err = fault.Errorf(fault.Fatal, "the embedder's vectors changed in size from %d to %d; serve the same model for the whole run", report.Size, len(vectors[0]))
		}
		return vectors, err
	}
	const overhead = 200 // of a cached vector's key, map entry and list element
	cached := max(s.CacheMB<<20/(4*report.Size+overhead), 1)
	batcher := remote.NewBatcher(call, remote.BatcherOptions{MaxBatch: s.BatchSize, InFlight: s.Concurrency, Cached: cached})
	return Model{
		Embedder: served{batcher, service, o.Clock},
		Name:     report.Model, URL: server.URL(), Origin: remote.Origin(ctx, server, report.Model),
	}, nil
}

// Close fails the calls that are under way.
func (m Model) Close() {
	if s, ok := m.Embedder.(served); ok {
		s.batcher.Close()
		s.service.Close()
	}
}

type served struct {
	batcher *remote.Batcher[[]float32]
	service *remote.Service
	clock   *timeuse.Clock
}

func (s served) Embed(ctx context.Context, texts []string) ([][]float32, error) {
	s.clock.Add(timeuse.Embedder, 1)
	defer s.clock.Add(timeuse.Embedder, -1)
	return s.batcher.Get(ctx, texts)
}

// Announce tells the user if the named embedder is the built-in one.
func Announce(log *slog.Logger, name string) {
	if name == LexicalName {
		log.Info("no --embedder is given, so the built-in lexical embedder serves: it matches words, not meanings")
	}
}
