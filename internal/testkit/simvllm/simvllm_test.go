package simvllm_test

import (
	"context"
	"errors"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/client/clienttest"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/trainer_bridge"
)

type fixture struct {
	clienttest.Server
	sim *simvllm.Server
	ctx context.Context
}

func serve(t *testing.T, o simvllm.Options) fixture {
	t.Helper()
	sim := simvllm.New(o)
	return fixture{clienttest.Connect(t, clienttest.Listen(t, sim), client.Options{Attempts: 1}), sim, t.Context()}
}

func request(model, prompt, salt string) llm.Request {
	return llm.Request{
		Model: model, CacheSalt: salt, PromptIDs: simvllm.Bytes{}.Encode(nil, prompt, nil),
		Sampling: trainer_bridge.Sampling{Temperature: 1, MaxTokens: 8},
	}
}

func (r fixture) generate(model, salt string) error {
	_, err := r.Tokens.Sample(r.ctx, request(model, "hi", salt))
	return err
}

func TestCompletionsEndAsInVLLM(t *testing.T) {
	r := serve(t, simvllm.Options{MaxLen: 16, EOS: 1, Policy: func(c simvllm.Call) string { return c.Prompt }})
	for _, tc := range []struct {
		prompt, stops, text, ids, reason string
	}{
		{"abc", "", "abc", "abc\x01", "stop"},
		{"abc", "xy", "abc", "abcx", "stop"},
		{"abc", "xb", "a", "ab", "stop"},
		{"abcdefg", "", "abcdefg", "abcdefg\x01", "stop"},
		{"abcdefgh", "", "abcdefgh", "abcdefgh", "length"},
	} {
		q := request("sim", tc.prompt, "")
		q.StopTokenIDs = simvllm.Bytes{}.Encode(nil, tc.stops, nil)
		got, err := r.Tokens.Sample(r.ctx, q)
		if err != nil || got.Text != tc.text || (simvllm.Bytes{}).Decode(got.IDs) != tc.ids || got.FinishReason != tc.reason {
			t.Errorf("%+v: got %+v, %v", tc, got, err)
		}
	}
	if _, err := r.Tokens.Sample(r.ctx, request("sim", "abcdefghijklmn", "")); err == nil || !strings.Contains(err.Error(), "ended the reply at 2 tokens") {
		t.Errorf("a reply that reached the end of the context gave %v", err)
	}
	if _, err := r.Tokens.Sample(r.ctx, request("sim", strings.Repeat("a", 16), "")); !fault.IsIsolated(err) {
		t.Errorf("a prompt that fills the context gave %v", err)
	}
}

func TestLogprobsDependOnTheWeightsAndInProcessedModeOnTheTemperature(t *testing.T) {
	logprobs := func(mode, weights string, temperature float64) []float32 {
		r, q := serve(t, simvllm.Options{LogprobMode: mode, Weights: weights}), request("sim", "hi", "")
		q.Sampling.Temperature = temperature
		reply, err := r.Tokens.Sample(r.ctx, q)
		if err != nil {
			t.Fatal(err)
		}
		return reply.Logprobs
	}
	base := logprobs("raw", "/1", 1)
	if !slices.Equal(base, logprobs("raw", "/1", 0.5)) || !slices.Equal(base, logprobs("processed", "/1", 1)) ||
		slices.Equal(base, logprobs("processed", "/1", 0.5)) || slices.Equal(base, logprobs("raw", "/2", 1)) {
		t.Error("the logprobs follow the wrong things")
	}
}

func TestEachFaultShowsAsItself(t *testing.T) {
	for injected, text := range map[simvllm.Fault]string{
		simvllm.Status500: "HTTP 500", simvllm.Status429: "HTTP 429", simvllm.Status400: "HTTP 400", simvllm.Reset: "reset",
		simvllm.CutJSON: "cut short", simvllm.Abort: "abort", simvllm.NoIDs: "no token ids",
		simvllm.LengthMismatch: "3 token ids but 2 logprobs", simvllm.WrongEcho: "prompt ids",
	} {
		r := serve(t, simvllm.Options{Fault: func(simvllm.Call) simvllm.Fault { return injected }})
		if err := r.generate("sim", ""); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("want %q, got %v", text, err)
		}
	}
}

func TestRequestsOutOfOrderFailAndAreRecorded(t *testing.T) {
	for _, tc := range []struct {
		want     string
		inFlight string // the model of a request that is open meanwhile
		do       func(r fixture) error
	}{
		{"generation while asleep", "", func(r fixture) error { return errors.Join(r.Sleep(r.ctx, false), r.generate("sim", "")) }},
		{"generation while asleep", "", func(r fixture) error {
			return errors.Join(r.Sleep(r.ctx, false), r.Wake(r.ctx, llm.WeightMemory), r.Resume(r.ctx), r.generate("sim", ""))
		}},
		{"without a reload", "", func(r fixture) error {
			return errors.Join(r.Sleep(r.ctx, true), r.Wake(r.ctx, llm.AllMemory), r.generate("v1", ""))
		}},
		{"reload while the weights are asleep", "", func(r fixture) error { return errors.Join(r.Sleep(r.ctx, true), r.Reload(r.ctx, "/2")) }},
		{`cache_salt "a"`, "", func(r fixture) error {
			return errors.Join(r.generate("sim", "a"), r.Reload(r.ctx, "/2"), r.ResetCache(r.ctx), r.generate("sim", "a"))
		}},
		{`cache_salt "a"`, "", func(r fixture) error { return errors.Join(r.generate("sim", "a"), r.generate("v1", "a")) }},
		{`cache_salt ""`, "", func(r fixture) error {
			return errors.Join(r.generate("sim", ""), r.Reload(r.ctx, "/2"), r.generate("sim", ""))
		}},
		{"reload with 1 requests", "sim", func(r fixture) error { return r.Reload(r.ctx, "/2") }},
		{"sleep with 1 requests", "v1", func(r fixture) error { return r.Sleep(r.ctx, false) }},
		{"unloading the adapter v1", "v1", func(r fixture) error { return r.UnloadAdapter(r.ctx, "v1") }},
		{"", "sim", func(r fixture) error { return r.UnloadAdapter(r.ctx, "v1") }},
		{"", "", func(r fixture) error {
			return errors.Join(r.generate("sim", ""), r.Reload(r.ctx, "/2"), r.ResetCache(r.ctx), r.generate("sim", ""))
		}},
	} {
		t.Run(tc.want, func(t *testing.T) {
			t.Parallel()
			r, open := holding(t)
			if err := r.LoadAdapter(r.ctx, "v1", "/1"); err != nil {
				t.Fatal(err)
			}
			if tc.inFlight != "" {
				open(r.ctx, tc.inFlight)
			}
			err, got := tc.do(r), r.sim.Violations()
			if tc.want == "" && (err != nil || len(got) > 0) ||
				tc.want != "" && (len(got) != 1 || !strings.Contains(got[0], tc.want) || err == nil || !strings.Contains(err.Error(), "HTTP 500")) {
				t.Errorf("violations %q, error %v", got, err)
			}
		})
	}
}

// holding returns a server, and a function that opens a request on it until ctx ends.
func holding(t *testing.T) (fixture, func(ctx context.Context, model string)) {
	arrived := make(chan struct{})
	r := serve(t, simvllm.Options{Fault: func(c simvllm.Call) simvllm.Fault {
		if c.Prompt != "hold" {
			return simvllm.NoFault
		}
		close(arrived)
		return simvllm.Hang
	}})
	return r, func(ctx context.Context, model string) {
		go func() { _, _ = r.Tokens.Sample(ctx, request(model, "hold", "")) }()
		<-arrived
	}
}

func TestARequestThatItsClientGaveUpIsNotInFlight(t *testing.T) {
	r, open := holding(t)
	ctx, cancel := context.WithCancel(r.ctx)
	open(ctx, "sim")
	cancel()
	if err := r.Reload(r.ctx, "/2"); err != nil || r.sim.Weights() != "/2" {
		t.Errorf("err = %v", err)
	}
}

// post needs no network, so it works in fake time.
func post(sim *simvllm.Server, path, body string) int {
	w := httptest.NewRecorder()
	sim.ServeHTTP(w, httptest.NewRequest("POST", path, strings.NewReader(body)))
	return w.Code
}

func TestCapacityQueuesRequestsAndAPauseDrainsThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sim := simvllm.New(simvllm.Options{Capacity: 2, Latency: func(c simvllm.Call) time.Duration {
			return time.Duration(len(c.PromptIDs)) * time.Second
		}})
		var calls sync.WaitGroup
		for range 6 {
			calls.Go(func() {
				if status := post(sim, "/v1/completions", `{"prompt":[1]}`); status != 200 {
					t.Errorf("status %d", status)
				}
			})
		}
		synctest.Wait()
		start := time.Now()
		if status := post(sim, "/pause?mode=wait", ""); status != 200 || time.Since(start) != 3*time.Second {
			t.Errorf("status %d after %v", status, time.Since(start))
		}
		calls.Wait()
		if status := post(sim, "/v1/completions", `{"prompt":[1]}`); status != 503 {
			t.Errorf("status %d while paused", status)
		}
		if s := sim.Stats(); s.PeakInFlight != 6 || s.Busy != 6*time.Second || s.Requests["/v1/completions"] != 7 {
			t.Errorf("stats = %+v", s)
		}
	})
}

func TestThePrefixCacheMatchesWholeBlocksUnderOneSalt(t *testing.T) {
	r := serve(t, simvllm.Options{CacheTokens: 64})
	a, b := strings.Repeat("a", 16), strings.Repeat("b", 16)
	for i, tc := range []struct {
		prompt, salt string
		want         int
	}{
		{a + b + "x", "1", 0}, {a + b + "y", "1", 32}, {a + b, "1", 16}, {a + a + "x", "1", 16},
		{b + "x", "1", 0}, {a + b + a + b + "x", "2", 0}, {a + b + "x", "1", 0},
	} {
		if reply, err := r.Tokens.Sample(r.ctx, request("sim", tc.prompt, tc.salt)); err != nil || *reply.CachedTokens != tc.want {
			t.Errorf("call %d: %+v, %v", i, reply, err)
		}
	}
}
