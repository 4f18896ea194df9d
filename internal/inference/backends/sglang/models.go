package sglang

import (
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

func askPresent(ctx context.Context, conn *client.Server) (now present, err error) {
	err = conn.Do(ctx, client.Call{Route: "/model_info", Lookup: true, Read: client.Into(&now)})
	return now, err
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
func askFlags(ctx context.Context, conn *client.Server) (started flags, err error) {
	err = conn.Do(ctx, client.Call{Route: "/server_info", Lookup: true, Read: client.Into(&started)})
	return started, err
}

// baseOf returns the one model that is no adapter, which SGLang lists first.
func baseOf(models client.Models) client.Model {
	if len(models) == 0 {
		return client.Model{}
	}
	return models[0]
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
