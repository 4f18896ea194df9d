package llm

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/platform/fault"
)

// A Server is one server of a language model, whatever its kind. The kind
// follows from its list of models, and so is not known until it is up. It is
// safe for concurrent use.
type Server struct {
	*client.Server
	API API

	samplers choices[Sampler]
	loaders  choices[Loader]
	schemas  atomic.Int32
}

// choices holds an implementation for each [Kind.Owner].
type choices[T any] map[string]T

func (c choices[T]) pick(ctx context.Context, conn *client.Server) (T, error) {
	models, err := conn.KnownModels(ctx)
	for _, m := range models {
		if own, ok := c[m.Owner]; ok && m.Owner != "" {
			return own, nil
		}
	}
	return c[""], err
}

// NewServer returns the server behind conn, as one of kinds. It makes no
// request. kinds must have a sampler for api, and a loader, with no Owner.
func NewServer(conn *client.Server, api API, kinds []Kind) *Server {
	s := &Server{Server: conn, API: cmp.Or(api, Tokens), samplers: choices[Sampler]{}, loaders: choices[Loader]{}}
	for _, k := range kinds {
		if k.API == s.API {
			s.samplers[k.Owner] = k.NewSampler(conn)
		}
		// Weights load in the same way whichever API samples from them.
		if k.NewLoader != nil {
			s.loaders[k.Owner] = k.NewLoader(conn)
		}
		if k.NewLister != nil {
			conn.ListWith(k.Owner, k.NewLister(conn))
		}
	}
	return s
}

// Sampler returns the sampler of the server's kind.
func (s *Server) Sampler(ctx context.Context) (Sampler, error) { return s.samplers.pick(ctx, s.Server) }

// Sample is [Sampler.Sample] with what all kinds need: an impossible request is
// not sent, and a schema that the server refuses is left out.
func (s *Server) Sample(ctx context.Context, r Request) (Reply, error) {
	if err := r.check(s.API); err != nil {
		return Reply{}, s.At("", err)
	}
	sampler, err := s.Sampler(ctx)
	if err != nil {
		return Reply{}, err
	}
	if len(r.Schema) > 0 {
		return s.sampleBySchema(ctx, sampler, r)
	}
	return sampler.Sample(ctx, r)
}

// Controls are all that a kind can do beyond sampling. What the kind does not
// implement fails as a missing route does.
type Controls struct {
	Loader
	AdapterLoader
	Sleeper
	Freezer
	Patcher
	Inspector
}

// Controls returns those of the server's kind.
func (s *Server) Controls(ctx context.Context) (Controls, error) {
	l, err := s.loaders.pick(ctx, s.Server)
	none := unsupported{s.At("", fault.Errorf(fault.Fatal, "%w that memroll knows for this kind of server", client.ErrNoRoute))}
	return Controls{
		l, either[AdapterLoader](l, none), either[Sleeper](l, none),
		either[Freezer](l, none), either[Patcher](l, none), either[Inspector](l, none),
	}, err
}

// Label is [Loader.Label].
func (s *Server) Label(ctx context.Context) (string, error) {
	l, err := s.loaders.pick(ctx, s.Server)
	if err != nil {
		return "", err
	}
	return l.Label(ctx)
}

func either[T any](l Loader, otherwise T) T {
	if own, ok := l.(T); ok {
		return own
	}
	return otherwise
}

type unsupported struct{ err error }

func (u unsupported) LoadAdapter(context.Context, string, string) error         { return u.err }
func (u unsupported) UnloadAdapter(context.Context, string) error               { return u.err }
func (u unsupported) CheckAdapters(context.Context, int) error                  { return u.err }
func (u unsupported) Sleep(context.Context, bool) error                         { return u.err }
func (u unsupported) Wake(context.Context, Memory) error                        { return u.err }
func (u unsupported) CheckSleep(context.Context, bool) error                    { return u.err }
func (u unsupported) Freeze(context.Context) error                              { return u.err }
func (u unsupported) CheckPatches(context.Context) error                        { return u.err }
func (u unsupported) StartPatches(context.Context, string) error                { return u.err }
func (u unsupported) Patch(context.Context, int64) error                        { return u.err }
func (u unsupported) Checksum(context.Context) (string, error)                  { return "", u.err }
func (u unsupported) Tokenize(context.Context, string, string) ([]int32, error) { return nil, u.err }
func (u unsupported) OutputLimit(context.Context) (int, error)                  { return 0, u.err }
