package train_test

import (
	"context"
	"net/http"
	"testing"

	"github.com/memroll/memroll/internal/inference/backends"
	"github.com/memroll/memroll/internal/inference/backends/backendtest"
	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/client/clienttest"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

// toyKind is a third kind of server. It has every route but the list of models under /toy.
var toyKind = llm.Kind{
	API:        llm.Tokens,
	Owner:      "toy",
	NewSampler: func(conn *client.Server) llm.Sampler { return toy{conn} },
	NewLoader:  func(conn *client.Server) llm.Loader { return toy{conn} },
}

// This is its line in the table.
func init() { backends.Kinds = append(backends.Kinds, toyKind) }

type toy struct{ conn *client.Server }

func (t toy) Sample(ctx context.Context, r llm.Request) (reply llm.Reply, err error) {
	fields := r.Fields()
	fields["prompt"], fields["logprobs"], fields["return_token_ids"] = r.PromptIDs, 0, true
	var answer struct {
		Choices [1]struct {
			Text     string
			Reason   string     `json:"finish_reason"`
			IDs      client.IDs `json:"token_ids"`
			Logprobs struct {
				Sampled client.Floats `json:"token_logprobs"`
			}
		}
	}
	err = client.Post(ctx, t.conn, "/toy/v1/completions", "", fields, &answer, func() error {
		c := answer.Choices[0]
		reply = llm.Reply{Text: c.Text, FinishReason: c.Reason, IDs: c.IDs, Logprobs: c.Logprobs.Sampled}
		return reply.Check(&r)
	})
	return reply, err
}

func (t toy) Label(ctx context.Context) (string, error) {
	var info map[string]string
	err := t.conn.Do(ctx, client.Call{Route: "/toy/weight_info", Read: client.Into(&info)})
	return info["weight_version"], err
}

func (t toy) Paused(ctx context.Context) (bool, error) {
	var info map[string]bool
	err := t.conn.Do(ctx, client.Call{Route: "/toy/is_paused", Read: client.Into(&info)})
	return info["is_paused"], err
}

func (t toy) Pause(ctx context.Context) error  { return t.post(ctx, "/toy/pause?mode=wait", nil) }
func (t toy) Resume(ctx context.Context) error { return t.post(ctx, "/toy/resume", nil) }

func (t toy) SetLabel(ctx context.Context, label string) error {
	return t.post(ctx, "/toy/update_weight_version", map[string]any{"new_version": label})
}

func (t toy) ResetCache(ctx context.Context) error {
	return t.post(ctx, "/toy/reset_prefix_cache", nil)
}

func (t toy) Reload(ctx context.Context, path string) error {
	return t.post(ctx, "/toy/collective_rpc", map[string]any{"method": "reload_weights", "kwargs": map[string]string{"weights_path": path}})
}

func (t toy) post(ctx context.Context, route string, fields map[string]any) error {
	return t.conn.Do(ctx, client.Call{Route: route, Body: client.Object(fields)})
}

// toyFront answers none of vLLM's own routes, so no other kind could use it.
func toyFront(sim http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/v1/models", sim)
	mux.Handle("/toy/", http.StripPrefix("/toy", sim))
	return mux
}

func TestAThirdKindOfServerKeepsTheContract(t *testing.T) { backendtest.Run(t, toyKind, toyFront) }

func TestAThirdKindOfServerSamplesGroupsAndTakesWeights(t *testing.T) {
	t.Parallel()
	w := newWorld(t, simvllm.Options{Owner: toyKind.Owner}, "train.batches=2", "trainer.lora_rank=0", "train.placement=separate")
	for i, r := range w.replicas {
		w.Policy.URLs[i] = clienttest.Listen(t, toyFront(r))
	}
	_, batches := w.run() // which holds each step to the weights that wrote it
	if version := batches[1][0].Members[0].Steps[0].PolicyVersion; version != 1 {
		t.Errorf("the second batch is from version %d", version)
	}
}
