package weights_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/client/clienttest"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/inference/weights"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv"
	"github.com/memroll/memroll/internal/testkit/testenv/simtest"
)

const (
	completions = "/v1/completions"
	// How long a reply and a load take. A load outlasts the stall timeout.
	replyTime, loadTime, stallTime = 100 * time.Second, 5 * time.Minute, 2 * time.Minute
)

// world is a training run's hand-offs to one replica, in simulated time. Each
// reply's text is the path of the first weights that wrote it.
type world struct {
	*testing.T
	dir     string
	tensors map[int]map[string][]byte // by version
	options simvllm.Options
	url     string
	process atomic.Pointer[process]
	log     testenv.Transcript

	loader *weights.Loader
	pool   *replicas.Pool
	// published is the version below which no new request may be answered.
	published atomic.Int64
}

type process struct {
	*simvllm.Server
	life context.Context
	end  context.CancelFunc
}

// newWorld has a server that takes patches, and a checkpoint and patch for each version up to last.
func newWorld(t *testing.T, last int, o simvllm.Options) *world {
	w := &world{T: t, dir: t.TempDir(), tensors: map[int]map[string][]byte{}}
	for v := 1; v <= last; v++ {
		w.tensors[v] = simtest.SaveVersion(t, w.dir, v)
	}
	o.Weights, o.SparseDisk = w.checkpoint(0), true
	o.Policy = func(c simvllm.Call) string { return c.Weights }
	if o.Latency == nil {
		o.Latency = func(c simvllm.Call) time.Duration {
			switch {
			case c.Path == completions && c.MaxTokens > 1:
				return replyTime
			case c.Path == "/collective_rpc", c.Path == "/update_weights":
				return loadTime
			}
			return 0
		}
	}
	w.options = o
	w.restart()
	w.url = simtest.InMemory(t, w)
	w.resume()
	return w
}

func (w *world) checkpoint(version int) string { return fmt.Sprint(w.dir, "/checkpoints/", version) }

func (w *world) patch(version int64) string {
	return filepath.Join(w.dir, "patches", llm.PatchName(version))
}

func (w *world) sim() *simvllm.Server { return w.process.Load().Server }

// restart ends the requests in flight but leaves idle connections open, so that only labels show it.
func (w *world) restart() {
	p := &process{Server: simvllm.New(w.options)}
	p.life, p.end = context.WithCancel(context.Background())
	if old := w.process.Swap(p); old != nil {
		old.end()
	}
}

func (w *world) ServeHTTP(rw http.ResponseWriter, q *http.Request) {
	p := w.process.Load()
	ctx, cancel := context.WithCancel(p.life)
	defer cancel()
	defer context.AfterFunc(q.Context(), cancel)()
	p.ServeHTTP(rw, q.WithContext(ctx))
}

func (w *world) newPool(timeout time.Duration) (*replicas.Pool, *llm.Server) {
	server := clienttest.Connect(w.T, w.url, client.Options{Attempts: 2, Backoff: time.Second, Timeout: timeout}).Tokens
	probe := clienttest.Request()
	probe.Sampling.MaxTokens = 1
	pool := replicas.New([]replicas.Server{{Server: server}}, replicas.Options{
		Weights: replicas.Weights{Model: "sim", Any: true}, LikeVLLM: true, Concurrency: 8, Probe: probe,
		StallTimeout: stallTime, OutageTimeout: 24 * time.Hour, Log: slog.New(slog.NewTextHandler(&w.log, nil)),
	})
	w.Cleanup(pool.Close)
	return pool, server
}

// resume starts a new command on the same server.
func (w *world) resume() {
	if w.pool != nil {
		w.pool.Close()
	}
	pool, server := w.newPool(time.Hour)
	w.pool, w.loader = pool, weights.New([]*llm.Server{server}, client.Model{ID: "sim", Root: w.checkpoint(0)}, w.dir)
	w.loader.InFlight, w.loader.FullWeights = true, true
	w.loader.Limits = client.Options{Timeout: 2 * loadTime, Backoff: time.Millisecond}
	w.loader.Patches = &weights.Patches{
		Dir: w.dir + "/patches", Path: w.dir + "/patches", Log: pool.Log,
		Has: func(version int64) bool {
			_, err := os.Stat(w.patch(version))
			return err == nil
		},
		Whole: func(_ context.Context, version int64) (string, error) { return w.checkpoint(int(version)), nil },
	}
}

// follower returns the pool of a fleet's worker, which hears of each change a second late.
func (w *world) follower() *replicas.Pool {
	leader := w.pool
	follower, _ := w.newPool(time.Hour)
	follower.Follow()
	leader.Lead(func(ctx context.Context, replica int) error {
		for seq := leader.View().Seq; ctx.Err() == nil; time.Sleep(5 * time.Second) {
			if r := follower.Report(); r.Seq >= seq && r.Drained[replica] {
				break
			}
		}
		return ctx.Err()
	})
	var relay sync.WaitGroup
	w.Cleanup(relay.Wait)
	relay.Go(func() {
		for view := leader.View(); w.Context().Err() == nil; view, _ = leader.AwaitChange(w.Context(), view.Seq) {
			time.Sleep(time.Second)
			follower.ApplyView(view, time.Time{})
		}
	})
	return follower
}

func (w *world) tryPublish(ctx context.Context, version int) error {
	weights := w.loader.Start()
	if version > 0 {
		var err error
		weights, err = w.loader.Checkpoint(int64(version), w.checkpoint(version), w.checkpoint(version))
		testenv.Must(w.T, err)
	}
	return w.pool.Publish(ctx, weights, w.loader)
}

// publish requires the server to hold each version in turn, bit for bit.
func (w *world) publish(versions ...int) {
	w.Helper()
	for _, version := range versions {
		testenv.Must(w.T, w.tryPublish(w.Context(), version))
		w.published.Store(int64(version))
		// A restart in the load's last call shows only now.
		if reply := w.sample(w.Context(), w.pool); reply.Version != int64(version) {
			w.Fatalf("version %d answers after version %d was published\n%s", reply.Version, version, &w.log)
		}
		if got := w.sim().Tensors(); version > 0 && !reflect.DeepEqual(got, w.tensors[version]) {
			w.Fatalf("version %d is served as %v, not %v\n%s", version, got, w.tensors[version], &w.log)
		}
	}
}

// sample requires a reply that has the version of the first weights that wrote
// it, within a limit that leaves no time for a load.
func (w *world) sample(ctx context.Context, pool *replicas.Pool) replicas.Sampled {
	request, floor := clienttest.Request(), w.published.Load()
	request.Sampling.MaxTokens = 1000
	session := pool.NewSession(1)
	defer session.Leave()
	reply, err := session.Sample(ctx, request, 2*replyTime+time.Minute)
	if ctx.Err() == nil && (err != nil || reply.Text != w.checkpoint(int(reply.Version)) || reply.Version < floor) {
		w.Errorf("once version %d was published, a reply of version %d is from %q (%v)\n%s", floor, reply.Version, reply.Text, err, &w.log)
	}
	return reply
}

// begin starts a request, and returns half-way through it.
func (w *world) begin(pool *replicas.Pool) <-chan replicas.Sampled {
	reply := make(chan replicas.Sampled, 1)
	go func() { reply <- w.sample(w.Context(), pool) }()
	time.Sleep(replyTime / 2)
	return reply
}

// expectLoads requires that many whole reloads and patches of the present process, and no call out of order.
func (w *world) expectLoads(whole, patches int) {
	w.Helper()
	s := w.sim()
	if got := [2]int{s.Requests("/collective_rpc"), s.Requests("/finish_weight_update")}; got != [2]int{whole, patches} || s.Violations() != nil {
		w.Errorf("whole reloads and patches: %v, want %d and %d; out of order: %q\n%s", got, whole, patches, s.Violations(), &w.log)
	}
}

func (w *world) expectLog(text string, times int) {
	w.Helper()
	if got := strings.Count(w.log.String(), text); got != times {
		w.Errorf("%q is logged %d times, want %d:\n%s", text, got, times, &w.log)
	}
}
