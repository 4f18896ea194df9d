package systems

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/remote"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/platform/fault"
)

// protocolVersion is that of the adapter protocol in docs/memory-systems.md.
const protocolVersion = 1

const adapterKey = "MEMROLL_ADAPTER_KEY"

const adapterHint = "systems.http.url must name a server that speaks the adapter protocol, as examples/http-system does"

// adapter is the server of an outside system.
type adapter struct {
	*remote.Service
	// name is the system and its version, in the adapter's words.
	name string
}

func (r *Registry) dialAdapter(ctx context.Context, c config.Adapter) (*adapter, error) {
	if c.URL == "" {
		return nil, fault.Inputf("the system http needs its server: set systems.http.url")
	}
	// An adapter is not a model server, so it never gets OPENAI_API_KEY.
	server, err := client.New(c.URL, client.Options{
		Timeout: c.Timeout, Attempts: c.Attempts, Patience: r.remote.OutageTimeout,
		APIKey: os.Getenv(adapterKey), KeyVariable: adapterKey,
	})
	if err != nil {
		return nil, fault.Inputf("systems.http.url: %w", err)
	}
	hello := func(ctx context.Context) (string, error) {
		var reply struct {
			Protocol int
			Name     string
		}
		err := client.Post(client.Limit(ctx, remote.StartUp), server, "/v1/hello", adapterHint, map[string]int{"protocol": protocolVersion}, &reply, func() error {
			if reply.Protocol != protocolVersion {
				return fault.Errorf(fault.Fatal, "it speaks version %d of the adapter protocol, and this program speaks version %d", reply.Protocol, protocolVersion)
			}
			return nil
		})
		return reply.Name, err
	}
	a := &adapter{Service: remote.NewService("the outside system", server, c.Concurrency, func(ctx context.Context) error {
		_, err := hello(ctx)
		return err
	}, r.remote)}
	if a.name, err = hello(ctx); err != nil {
		return nil, fmt.Errorf("the outside system: %w", err)
	}
	return a, nil
}

type wireDocument struct {
	Source  memsys.Source `json:"source"`
	Session int           `json:"session,omitempty"`
	Title   string        `json:"title,omitempty"`
	Time    time.Time     `json:"time,omitzero"`
	Speaker string        `json:"speaker,omitempty"`
	Text    string        `json:"text"`
}

type wireReply struct {
	Error any
	Units *[]struct {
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
func (r *wireReply) check(operation string) error {
	switch {
	case r.Error != nil && r.Error != "" && r.Error != false:
		return fault.Errorf(fault.Isolated, "the reply has the error %v", r.Error)
	case r.Units != nil:
		for _, unit := range *r.Units {
			if unit.Text == nil {
				return fault.Errorf(fault.Fatal, `a unit has no "text"`)
			}
		}
	case operation == "search" || operation == "contents":
		return fault.Errorf(fault.Fatal, `the reply has no "units"; with none to give, send an empty list`)
	}
	return nil
}

// outside is one memory of an outside system. It gives units and no answer.
type outside struct {
	adapter *adapter
	id      string
	k       int
	held    map[memsys.Source]bool
}

func (a *adapter) open(ctx context.Context, seed int64, k int) (*outside, error) {
	m := &outside{adapter: a, id: rand.Text(), k: k, held: map[memsys.Source]bool{}}
	// 31 bits fit every library's seeds, and a JSON number in any language.
	_, _, err := m.call(ctx, "open", map[string]any{"seed": seed >> 32})
	return m, err
}

// call asks for one operation.
func (m *outside) call(ctx context.Context, operation string, request map[string]any) (units []memsys.Unit, u memsys.Usage, err error) {
	request["memory"] = m.id
	var reply wireReply
	err = m.adapter.Do(ctx, func() error {
		return client.Post(ctx, m.adapter.Server, "/v1/"+operation, adapterHint, request, &reply, func() error { return reply.check(operation) })
	})
	u = memsys.Usage{Calls: int(reply.Usage.Calls), PromptTokens: int(reply.Usage.PromptTokens), CompletionTokens: int(reply.Usage.CompletionTokens)}
	if err != nil || reply.Units == nil {
		return nil, u, err
	}
	for _, unit := range *reply.Units {
		for _, s := range unit.Sources {
			if !m.held[s] {
				return nil, u, fmt.Errorf("the outside system gave a unit from source %d, which this memory never had or has forgotten", s)
			}
		}
		if strings.TrimSpace(*unit.Text) != "" {
			units = append(units, memsys.Unit{Text: *unit.Text, Sources: sorted(unit.Sources), Score: unit.Score})
		}
	}
	return units, u, nil
}

func (m *outside) Ingest(ctx context.Context, documents []memsys.Document) (memsys.Usage, error) {
	sent := make([]wireDocument, len(documents))
	for i, d := range documents {
		sent[i], m.held[d.Source] = wireDocument{d.Source, d.Session, d.Title, d.Time, d.Speaker, d.Text}, true
	}
	_, u, err := m.call(ctx, "ingest", map[string]any{"documents": sent})
	return u, err
}

func (m *outside) Forget(ctx context.Context, sources ...memsys.Source) (memsys.Usage, error) {
	for _, s := range sources {
		delete(m.held, s)
	}
	_, u, err := m.call(ctx, "forget", map[string]any{"sources": sources})
	return u, err
}

func (m *outside) Answer(ctx context.Context, q memsys.Query) (memsys.Answer, error) {
	units, u, err := m.call(ctx, "search", map[string]any{"query": q.Text, "top_k": m.k})
	return memsys.Answer{Units: units[:min(len(units), m.k)], Usage: u}, err
}

func (m *outside) Contents(ctx context.Context) (memsys.Contents, error) {
	units, _, err := m.call(ctx, "contents", map[string]any{})
	return memsys.Contents{Units: units}, err
}

// Close runs also after a run is cancelled, so it has a short time of its own.
func (m *outside) Close() error {
	brief := client.Limit(context.Background(), client.Options{Timeout: 10 * time.Second, Attempts: 1})
	return client.Post(brief, m.adapter.Server, "/v1/close", adapterHint, map[string]string{"memory": m.id}, new(struct{}), func() error { return nil })
}
