//go:build slow

package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/platform/notify"
	"github.com/memroll/memroll/internal/rollout"
	"github.com/memroll/memroll/internal/testkit/testenv"
)

const (
	tinyModel = "release/testdata/model"
	// At this temperature the model rambles, so a completion lasts until it is frozen.
	rambling                  = "2"
	groupsPerBatch, groupSize = 2, 4
)

// A witness stands in front of the local server, and notes what it serves. It
// keeps back the first steps of batch N until version N - 1 is about to be loaded,
// so that each load meets them half written, however fast the machine is.
type witness struct {
	t *testing.T

	mu      notify.Mutex
	server  *exec.Cmd
	url     string
	patched bool          // the last load was a patch
	frozen  bool          // the last pause kept its requests
	notes   notes         // since the last call of take
	batchOf map[int64]int // by the seed of a first step
	version int           // the last one loaded
	let     int           // the batch whose first steps may go ahead of their version
	gate    int           // this batch may not begin
	held    int           // first steps that are kept back, or have been let go and are not yet answered
}

type notes struct {
	Replies []json.RawMessage `json:"replies"`
	Loads   []load            `json:"loads"`
}

// A load is what the server holds just before it generates again.
type load struct {
	Label           string            `json:"weight_version"`
	Checksums       map[string]string `json:"checksums"`
	patched, frozen bool
}

// restart kills the server, if there is one, and starts another.
func (w *witness) restart() {
	server := program(w.t, "memroll-trainer", "serve", "--model", tinyModel, "--port=0", "--device=cpu", "--threads=1", "--kv-cache-gb=0.01",
		"--logprobs-mode=processed_logprobs")
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.server != nil {
		_ = w.server.Process.Kill()
	}
	w.server = server
	w.url, _ = startServer(w.t, server)
	w.t.Cleanup(func() { _ = server.Wait() })
}

// keepBack returns once a request may go to the server.
func (w *witness) keepBack(ctx context.Context, body []byte) (answered func()) {
	var request struct{ Seed int64 }
	_ = json.Unmarshal(body, &request)
	w.mu.Lock()
	defer w.mu.Unlock()
	batch := w.batchOf[request.Seed]
	_ = w.mu.Await(ctx, func() bool { return batch != w.gate })
	if batch <= w.version+1 {
		return func() {}
	}
	w.held++
	ctx, cancel := context.WithTimeout(ctx, time.Minute) // a load that drains would wait for it
	defer cancel()
	_ = w.mu.Await(ctx, func() bool { return batch <= max(w.version+1, w.let) })
	return func() { w.mu.Change(func() { w.held-- }) }
}

// letGo returns once the steps that were kept back have their first tokens.
func (w *witness) letGo(tokens func() string) {
	before, waiting := tokens(), true
	w.mu.Change(func() { w.let = w.version + 2 })
	for waiting && tokens() == before {
		w.note(func(*notes) { waiting = w.held > 0 })
	}
}

var generatedTokens = regexp.MustCompile(`generation_tokens_total\{.*`)

func (w *witness) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	if r.URL.Path == "/v1/completions" {
		defer w.keepBack(r.Context(), body)()
	}
	w.mu.Lock()
	freezing := r.URL.Query().Get("mode") == "keep" && w.let < w.version+2
	url := w.url
	switch r.URL.Path {
	case "/update_weights", "/collective_rpc":
		w.patched = r.URL.Path == "/update_weights"
	case "/pause", "/sleep":
		w.frozen = r.URL.Query().Get("mode") == "keep"
	}
	held := load{patched: w.patched, frozen: w.frozen}
	w.mu.Unlock()
	ask := func(method, path string, body io.Reader) (int, []byte) {
		request, _ := http.NewRequestWithContext(r.Context(), method, url+path, body)
		if reply, err := http.DefaultClient.Do(request); err == nil {
			defer reply.Body.Close()
			if text, err := io.ReadAll(reply.Body); err == nil {
				return reply.StatusCode, text
			}
		}
		panic(http.ErrAbortHandler) // as a dead server's connection ends
	}
	if freezing {
		w.letGo(func() string {
			_, metrics := ask("GET", "/metrics", nil)
			return string(generatedTokens.Find(metrics))
		})
	}
	if r.URL.Path == "/resume" {
		_, label := ask("GET", "/weight_info", nil)
		_, checksums := ask("POST", "/weight_checker", strings.NewReader(`{"action": "checksum"}`))
		_, _ = json.Unmarshal(label, &held), json.Unmarshal(checksums, &held) // the script fails on what is missing
		w.note(func(n *notes) {
			n.Loads = append(n.Loads, held)
			w.version, _ = strconv.Atoi(held.Label[strings.LastIndex(held.Label, "-v")+2:])
		})
	}
	status, reply := ask(r.Method, r.URL.RequestURI(), bytes.NewReader(body))
	if r.URL.Path == "/v1/completions" && status == http.StatusOK {
		w.note(func(n *notes) { n.Replies = append(n.Replies, reply) })
	}
	out.WriteHeader(status)
	_, _ = out.Write(reply)
}

func (w *witness) note(change func(*notes)) { w.mu.Change(func() { change(&w.notes) }) }

func (w *witness) take() (taken notes) {
	w.note(func(n *notes) { taken, *n = *n, notes{} })
	return taken
}

// patches counts the loads by a patch alone, and those of them under frozen requests.
func (w *witness) patches() (all, inFlight int) {
	w.note(func(n *notes) {
		for _, l := range n.Loads {
			if l.patched {
				all++
			}
			if l.patched && l.frozen {
				inFlight++
			}
		}
	})
	return all, inFlight
}

func TestPatchedServersHoldEachCheckpointAndStepsRecordTheOlderVersion(t *testing.T) {
	dir, w := t.TempDir(), &witness{t: t, gate: -1}
	w.restart()
	front := httptest.NewServer(w)
	defer front.Close()
	train := func(out, batches string, settings ...string) []string {
		args := []string{"train", "--policy", front.URL, "--tasks", "release/testdata/train.jsonl", "--out", filepath.Join(dir, out),
			"--batches", batches, "--groups-per-batch", strconv.Itoa(groupsPerBatch), "--group-size", strconv.Itoa(groupSize), "--set", "seed=1"}
		for _, setting := range append(settings,
			"env.templates=release/testdata/templates", "env.extra_answer_tries=0", "policy.thinking=off",
			"env.scratchpad_tokens=8", "env.retrieved_tokens=8", "env.query_tokens=8", "reward.function=testdata/luck.py:luck",
			"trainer.device=cpu", "trainer.threads=1", "trainer.gradient_checkpointing=false", "trainer.keep_every=1",
			"trainer.precision=bf16", "trainer.learning_rate=3e-5", "sampling.temperature="+rambling) {
			args = append(args, "--set", setting)
		}
		return args
	}

	run(t, "grpo", train("colocated", "4", "train.placement=colocated", "sampling.max_tokens=8")...)
	if got, _ := w.patches(); got != 2 {
		t.Errorf("%d of versions 3 and 4 woke the server by a patch alone", got)
	}
	seen := map[string]notes{filepath.Join(dir, "colocated"): w.take()}

	// A server's third version is its first by a patch alone. So there is one before the restart,
	// which precedes batch 5, one after it, and one after the resume.
	w.mu.Change(func() {
		w.version, w.gate, w.batchOf = 0, 5, map[int64]int{}
		for i := range 8 * groupsPerBatch * groupSize {
			w.batchOf[rollout.Seed(1, i/groupSize, i%groupSize, 0)] = i/groupSize/groupsPerBatch + 1
		}
	})
	overlap := []string{"train.max_staleness=1", "sampling.max_tokens=48"}
	p := start(t, "grpo", train("overlap", "6", overlap...)...)
	await(t, "a patch", p, func() bool { all, _ := w.patches(); return all > 0 })
	w.restart()
	beforeRestart, _ := w.patches()
	w.mu.Change(func() { w.gate = -1 })
	if err := p.wait(); err != nil {
		t.Fatalf("%v\n%s", err, p)
	}
	beforeResume, _ := w.patches()
	run(t, "grpo", train("overlap", "8", overlap...)...)
	all, inFlight := w.patches()
	if beforeResume == beforeRestart || all == beforeResume || inFlight == 0 || strings.Contains(p.String(), "patches failed") {
		t.Errorf("patches: %d at the restart, %d at the resume, %d in all, %d in flight\n%s", beforeRestart, beforeResume, all, inFlight, p)
	}
	run(t, "grpo", "verify", filepath.Join(dir, "overlap"))
	if left := count(dir, "overlap/patches/*.safetensors"); left > 5 {
		t.Errorf("%d patches are left", left)
	}
	seen[filepath.Join(dir, "overlap")] = w.take()

	text, _ := json.Marshal(seen)
	testenv.Must(t, os.WriteFile(filepath.Join(dir, "notes.json"), text, 0o666))
	found := decode[map[string]struct {
		Rows, Spanning, Staleness int
		WrongVersions             []string `json:"wrong_versions"`
		WrongWeights              []string `json:"wrong_weights"`
		LogprobGap                float64  `json:"logprob_gap"`
		GapToOlder                float64  `json:"gap_to_older"`
	}](t, run(t, "python", "recheck_versions.py", filepath.Join(dir, "notes.json"), tinyModel, rambling))
	t.Logf("%+v", found)
	const tolerance = 2e-5
	for name, staleness := range map[string]int{"colocated": 0, "overlap": 1} {
		if f := found[name]; f.Rows == 0 || len(f.WrongVersions)+len(f.WrongWeights) > 0 || f.LogprobGap > tolerance || f.Staleness != staleness {
			t.Errorf("%s: %+v", name, f)
		}
	}
	if f := found["overlap"]; f.Spanning == 0 || f.GapToOlder < 10*tolerance {
		t.Errorf("no step spans two versions that differ enough to tell: %+v", f)
	}
}
