package sglang

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"sync/atomic"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/platform/fault"
)

// unlabelled is the label of a server that nobody has given one.
const unlabelled = "default"

// place is where a server's base model is, and what it is called.
type place struct {
	Name      string `json:"served_model_name"`
	Path      string `json:"model_path"`
	Tokenizer string `json:"tokenizer_path"`
}

// present is what a server holds now.
type present struct {
	place
	Label string `json:"weight_version"`
}

// ask takes a web page for a missing route, since a proxy may answer every unknown path with one.
func ask[T any](ctx context.Context, conn *client.Server, route string) (answer T, err error) {
	err = conn.Do(ctx, client.Call{Route: route, Lookup: true, Read: func(reply []byte) error {
		if bytes.HasPrefix(bytes.TrimSpace(reply), []byte("<")) {
			return fault.Errorf(fault.Fatal, "the reply is a web page, so %w", client.ErrNoRoute)
		}
		return client.Into(&answer)(reply)
	}})
	return answer, err
}

func askPresent(ctx context.Context, conn *client.Server) (present, error) {
	return ask[present](ctx, conn, "/model_info")
}

// flags are how a server was started. What it does not tell is nil or 0.
type flags struct {
	place
	// MaxLen is below the context length if the KV cache is smaller than that.
	MaxLen       int   `json:"max_req_len"`
	MemorySaver  *bool `json:"enable_memory_saver"`
	Backup       bool  `json:"enable_weights_cpu_backup"`
	LoRA         bool  `json:"enable_lora"`
	MaxRank      int   `json:"max_lora_rank"`
	DataParallel int   `json:"dp_size"`
	Workers      int   `json:"tokenizer_worker_num"`
}

// askFlags waits for the scheduler, and so for any load of weights that is under way.
func askFlags(ctx context.Context, conn *client.Server) (flags, error) {
	return ask[flags](ctx, conn, "/server_info")
}

// baseOf returns the one model that is no adapter, which SGLang lists first.
func baseOf(models client.Models) client.Model {
	if len(models) == 0 {
		return client.Model{}
	}
	return models[0]
}

// severalBases reports whether the list is that of a gateway, which routes by the names in it.
func severalBases(models client.Models) bool {
	return len(models) > 1 && slices.ContainsFunc(models[1:], func(m client.Model) bool { return m.Parent == "" })
}

// A lister lists the base model under the name and path that the server was
// started with. SGLang itself gives a name in place of the path, and renames
// the model to the path of each reload.
type lister struct {
	conn *client.Server
	last atomic.Pointer[knownFlags]
}

// knownFlags hold for as long as the server's model stays in one place.
type knownFlags struct {
	at place
	flags
}

func (l *lister) List(ctx context.Context, listed client.Models) (client.Models, error) {
	if severalBases(listed) {
		return listed, nil
	}
	now, err := askPresent(ctx, l.conn)
	known := l.last.Load()
	if err == nil && (known == nil || known.at != now.place) {
		known = &knownFlags{at: now.place}
		known.flags, err = askFlags(ctx, l.conn)
	}
	if fault.IsTransient(err) || ctx.Err() != nil {
		return nil, cmp.Or(err, context.Cause(ctx))
	} else if err != nil { // an old release, or a proxy that has only OpenAI's routes
		return listed, nil //nolint:nilerr // see above
	}
	l.last.Store(known)

	models := slices.Clone(listed)
	base := &models[0]
	base.ID, base.Root = cmp.Or(known.Name, base.ID), cmp.Or(known.Path, base.Root)
	if now.Label == unlabelled { // only the path shows a reload that set no label
		base.Root = cmp.Or(now.Path, base.Root)
	}
	if known.MaxLen > 0 {
		base.MaxLen = known.MaxLen
	}
	for i := range models[1:] {
		models[i+1].Parent, models[i+1].MaxLen = base.ID, base.MaxLen
	}
	return models, nil
}
