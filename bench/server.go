package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"runtime/debug"
	"sync"
	"time"

	"github.com/memroll/memroll/bench/internal/workload"
	"github.com/memroll/memroll/datasets"
	"github.com/memroll/memroll/internal/inference/backends"
	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

// The simulated servers run in a process of their own: this program again, with
// serverVariable set to a serverSpec. It prints its addresses as a line of JSON,
// and when its standard input closes prints its report and exits.
const serverVariable = "MEMROLL_BENCH_SERVER"

type serverSpec struct {
	workload.Options
	Tokenizer, Tasks string
	// Real is the URL of a real server that is to prefill each prompt of the read phase.
	Real string
}

type addresses struct {
	Policy   []string
	Embedder string
}

func serve(ctx context.Context, specJSON string) error {
	var spec serverSpec
	if err := json.Unmarshal([]byte(specJSON), &spec); err != nil {
		return err
	}
	debug.SetGCPercent(200) // it shares the cores with the client
	tok, err := tokenizer.Load(ctx, spec.Tokenizer)
	if err != nil {
		return err
	}
	words, err := readWords(spec.Tasks)
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	if spec.Real != "" {
		spec.Prefill, err = prefiller(ctx, spec.Real, fail)
		if err != nil {
			return err
		}
	}
	cluster := workload.New(tok, words, spec.Options)
	var urls []string
	for _, h := range append([]http.Handler{cluster.Embedder}, cluster.Policy...) {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		// As vLLM does, it closes a connection after 5 idle seconds.
		go func() { fail((&http.Server{Handler: h, IdleTimeout: 5 * time.Second}).Serve(l)) }()
		urls = append(urls, "http://"+l.Addr().String())
	}
	out := json.NewEncoder(os.Stdout)
	if err := out.Encode(addresses{Embedder: urls[0], Policy: urls[1:]}); err != nil {
		return err
	}
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
		return err
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return out.Encode(cluster.Report())
}

func readWords(path string) ([]string, error) {
	set, err := datasets.Open(path, datasets.Options{Limit: 32})
	if err != nil {
		return nil, err
	}
	defer set.Close()
	var words []string
	for i := range set.Len() {
		t, err := set.Task(i)
		if err != nil {
			return nil, err
		}
		words = append(words, workload.Words(t)...)
	}
	return words, nil
}

// prefiller has a real server compute a prompt and one token.
func prefiller(ctx context.Context, url string, fail func(error)) (func(simvllm.Call), error) {
	server, err := client.New(url, client.Options{Attempts: 1})
	if err != nil {
		return nil, err
	}
	model, err := server.Model(ctx, "")
	sampler := backends.Open(server, llm.Tokens)
	return func(call simvllm.Call) {
		r := llm.Request{Model: model.ID, PromptIDs: call.PromptIDs, CacheSalt: call.CacheSalt}
		r.Sampling.MaxTokens = 1
		if _, err := sampler.Sample(ctx, r); err != nil {
			fail(err)
		}
	}, err
}

// startServers returns the addresses of a new cluster, and a function that
// ends it and may be called again.
func startServers(ctx context.Context, spec serverSpec) (at addresses, stop func() (workload.Report, error), err error) {
	self, err := os.Executable()
	if err != nil {
		return at, nil, err
	}
	specJSON, _ := json.Marshal(spec) // it has only numbers and text
	cmd := exec.CommandContext(ctx, self)
	cmd.Env, cmd.Stderr = append(os.Environ(), serverVariable+"="+string(specJSON)), os.Stderr
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return at, nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return at, nil, err
	}
	if err := cmd.Start(); err != nil {
		return at, nil, err
	}
	lines := json.NewDecoder(stdout)
	stop = sync.OnceValues(func() (r workload.Report, _ error) {
		stdin.Close()
		err := lines.Decode(&r)
		if exit := cmd.Wait(); exit != nil {
			return r, fmt.Errorf("the simulated servers ended: %w", exit)
		}
		return r, err
	})
	if lines.Decode(&at) != nil {
		_, err = stop()
	}
	return at, stop, err
}
