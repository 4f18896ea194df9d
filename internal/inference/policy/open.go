package policy

import (
	"context"
	"sync"

	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/inference/tokenizer"
)

// Open probes the servers and pools them, and returns only when every check has
// passed. The GPUs idle meanwhile, so all runs side by side: o has no tokenizer
// yet, and load returns the options that have it.
func Open(ctx context.Context, servers []*llm.Server, o Options, load func() (Options, error)) (*Replicas, error) {
	ctx, cancel := context.WithCancel(ctx)
	asked, loaded := o.Probes(), make(chan struct{})
	asked.Loading = func() *tokenizer.Tokenizer {
		<-loaded
		return o.Tokenizer
	}
	probing := startProbes(ctx, servers, asked)
	defer probing.done.Wait()
	defer cancel()
	o, err := load()
	close(loaded)
	if err != nil {
		return nil, err
	}

	// If all servers are there, their weights are inspected on the guess that they pass.
	var guess *Replicas
	var guessErr error
	var inspecting sync.WaitGroup
	guessing, abandon := context.WithCancel(ctx)
	defer abandon()
	if model := probing.model(); model != nil {
		inspecting.Go(func() {
			guess, guessErr = pooled(guessing, &Replicas{Info: Info{Model: *model}, Servers: servers, Down: make([]error, len(servers))}, o)
		})
	}
	r, err := probing.result(o)
	if err == nil && len(r.Up()) == len(servers) {
		inspecting.Wait()
		if guessErr != nil {
			return nil, guessErr
		}
		guess.Info = r.Info
		return guess, nil
	}
	abandon()
	inspecting.Wait()
	guess.Close()
	if err != nil {
		return nil, err
	}
	return pooled(ctx, r, o)
}

// pooled returns r with a pool, if its weights pass.
func pooled(ctx context.Context, r *Replicas, o Options) (*Replicas, error) {
	r.openPool(o)
	if err := r.checkWeights(ctx, o); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}
