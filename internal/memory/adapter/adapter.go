// Package adapter is the system http: an outside memory system behind the
// adapter protocol. It knows no model, as the shared prompt answers from its units.
package adapter

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/remote"
	"github.com/memroll/memroll/internal/inference/retrieval"
	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/factory"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/rollout"
)

// protocolVersion is that of the adapter protocol in docs/reference/memory-systems.md.
const protocolVersion = 1

const adapterKey = "MEMROLL_ADAPTER_KEY"

const adapterHint = "systems.http.url must name a server that speaks the adapter protocol, as examples/http-system does"

// Settings is the section systems.http.
type Settings struct {
	URL         string        `yaml:"url" kind:"address" help:"its server" v1:""`
	Concurrency int           `yaml:"concurrency" default:"16" min:"1" help:"requests in flight" v1:""`
	Timeout     time.Duration `yaml:"timeout" default:"30m" help:"for one attempt, which may ingest a whole task" v1:""`
	Attempts    int           `yaml:"attempts" default:"3" min:"1" help:"at one request" v1:""`
}

// Factories implements [factory.Provider].
func (s Settings) Factories() []factory.Factory {
	var connected *server
	return []factory.Factory{{
		Name: "http", Uses: []string{"top_k"}, Budget: factory.TopK(1),
		Prepare: func(ctx context.Context, p *factory.Parts) (err error) {
			if _, random := p.Search.Embedder.(retrieval.Random); random {
				return fault.Inputf("the system http does its own searching, so systems.random_retrieval cannot apply to it")
			}
			connected, err = factory.Connect(p.Connections, s, func() (*server, error) { return dial(ctx, s, p.Remote) })
			if err == nil {
				p.Identity["http"] = connected.name
			}
			return err
		},
		Open: func(ctx context.Context, p *factory.Parts, a memsys.Attempt) (factory.Memory, error) {
			m := &memory{adapter: connected, id: rand.Text(), k: p.TopK, held: map[memsys.Source]bool{}}
			// 31 bits fit every library's seeds, and a JSON number in any language.
			_, err := m.call(ctx, "open", map[string]any{"seed": rollout.Seed(p.Seed, a.Place, a.Repeat, 0) >> 32})
			return m, err
		},
	}}
}

// server is that of an outside system.
type server struct {
	*remote.Service
	// name is the system and its version, in the adapter's words.
	name string
}

func dial(ctx context.Context, c Settings, o remote.Options) (*server, error) {
	if c.URL == "" {
		return nil, fault.Inputf("the system http needs its server: set systems.http.url")
	}
	// An adapter is not a model server, so it never gets OPENAI_API_KEY.
	s, err := client.New(c.URL, client.Options{
		Timeout: c.Timeout, Attempts: c.Attempts, Patience: o.OutageTimeout,
		APIKey: os.Getenv(adapterKey), KeyVariable: adapterKey,
	})
	if err != nil {
		return nil, fault.Inputf("systems.http.url: %w", err)
	}
	name, err := hello(ctx, s)
	if err != nil {
		return nil, fmt.Errorf("the outside system: %w", err)
	}
	works := func(ctx context.Context) error {
		_, err := hello(ctx, s)
		return err
	}
	return &server{remote.NewService("the outside system", s, c.Concurrency, works, o), name}, nil
}

func hello(ctx context.Context, s *client.Server) (name string, _ error) {
	var reply struct {
		Protocol int
		Name     string
	}
	err := client.Post(client.Limit(ctx, remote.StartUp), s, "/v1/hello", adapterHint, map[string]int{"protocol": protocolVersion}, &reply, func() error {
		if reply.Protocol != protocolVersion {
			return fault.Errorf(fault.Fatal, "it speaks version %d of the adapter protocol, and this program speaks version %d", reply.Protocol, protocolVersion)
		}
		return nil
	})
	return reply.Name, err
}

type document struct {
	Source  memsys.Source `json:"source"`
	Session int           `json:"session,omitempty"`
	Title   string        `json:"title,omitempty"`
	Time    time.Time     `json:"time,omitzero"`
	Speaker string        `json:"speaker,omitempty"`
	Text    string        `json:"text"`
}

type response struct {
	Error any
	// Unlisted answers "contents" for a system that cannot give them all.
	Unlisted bool
	Units    *[]struct {
		Text    *string
		Sources []memsys.Source
		Score   float64
	}
	Usage struct {
		Calls            uint32
		PromptTokens     uint32 `json:"prompt_tokens"`
		CompletionTokens uint32 `json:"completion_tokens"`
	}
}

// check keeps an adapter's failure or mistake from passing for a memory that found nothing.
func (r *response) check(operation string) error {
	switch {
	case r.Error != nil && r.Error != "" && r.Error != false:
		return fault.Errorf(fault.Isolated, "the reply has the error %v", r.Error)
	case r.Units != nil:
		for _, unit := range *r.Units {
			if unit.Text == nil {
				return fault.Errorf(fault.Fatal, `a unit has no "text"`)
			}
		}
	case operation == "search" || operation == "contents" && !r.Unlisted:
		return fault.Errorf(fault.Fatal, `the reply has no "units"; with none to give, send an empty list`)
	}
	return nil
}

// memory is one memory of an outside system. It gives units and no answer.
type memory struct {
	adapter *server
	id      string
	k       int
	held    map[memsys.Source]bool
}

// call asks for one operation, and charges what the adapter says that it cost.
func (m *memory) call(ctx context.Context, operation string, request map[string]any) (got memsys.Contents, err error) {
	request["memory"] = m.id
	var reply response
	err = m.adapter.Do(ctx, func() error {
		return client.Post(ctx, m.adapter.Server, "/v1/"+operation, adapterHint, request, &reply, func() error { return reply.check(operation) })
	})
	ask.Charge(ctx, memsys.Usage{Calls: int(reply.Usage.Calls), PromptTokens: int(reply.Usage.PromptTokens), CompletionTokens: int(reply.Usage.CompletionTokens)})
	got.Unlisted = reply.Unlisted
	if err != nil || reply.Units == nil {
		return got, err
	}
	for _, unit := range *reply.Units {
		for _, s := range unit.Sources {
			if !m.held[s] {
				return memsys.Contents{}, fmt.Errorf("the outside system gave a unit from source %d, which this memory never had or has forgotten", s)
			}
		}
		if strings.TrimSpace(*unit.Text) != "" {
			got.Units = append(got.Units, memsys.Unit{Text: *unit.Text, Sources: memsys.Union(unit.Sources), Score: unit.Score})
		}
	}
	return got, nil
}

func (m *memory) Ingest(ctx context.Context, documents []memsys.Document) error {
	sent := make([]document, len(documents))
	for i, d := range documents {
		sent[i], m.held[d.Source] = document{d.Source, d.Session, d.Title, d.Time, d.Speaker, d.Text}, true
	}
	_, err := m.call(ctx, "ingest", map[string]any{"documents": sent})
	return err
}

func (m *memory) Forget(ctx context.Context, sources []memsys.Source) error {
	for _, s := range sources {
		delete(m.held, s)
	}
	_, err := m.call(ctx, "forget", map[string]any{"sources": sources})
	return err
}

func (m *memory) Answer(ctx context.Context, q memsys.Query) (memsys.Answer, error) {
	found, err := m.call(ctx, "search", map[string]any{"query": q.Text, "top_k": m.k})
	return memsys.Answer{Units: found.Units[:min(len(found.Units), m.k)]}, err
}

func (m *memory) Contents(ctx context.Context) (memsys.Contents, error) {
	return m.call(ctx, "contents", map[string]any{})
}

// Close runs also after a run is cancelled, so it has a short time of its own.
func (m *memory) Close() error {
	brief := client.Limit(context.Background(), client.Options{Timeout: 10 * time.Second, Attempts: 1})
	return client.Post(brief, m.adapter.Server, "/v1/close", adapterHint, map[string]string{"memory": m.id}, new(struct{}), func() error { return nil })
}
