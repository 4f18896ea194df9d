package sample_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv"
)

func TestARunServesItsMetricsAndRecordsWhereItsTimeWent(t *testing.T) {
	port := testenv.FreePort(t)
	address := fmt.Sprint("127.0.0.1:", port)
	t.Setenv("MEMROLL_METRICS_TOKEN", "")
	b := newBench(t, 1, fmt.Sprint("rollout.metrics=0.0.0.0:", port))
	get := func(path, token string) string {
		req, _ := http.NewRequest(http.MethodGet, "http://"+address+path, nil)
		req.Header.Set("Authorization", "Bearer "+token)
		reply, err := http.DefaultClient.Do(req)
		if err != nil {
			return err.Error()
		}
		defer reply.Body.Close()
		body, _ := io.ReadAll(reply.Body)
		return fmt.Sprint(reply.StatusCode, " ", string(body))
	}
	scrape := sync.OnceValue(func() [3]string {
		return [3]string{get("/metrics", "t"), get("/debug/pprof/", "t"), get("/metrics", "")}
	})
	slow := func(simvllm.Call) time.Duration { return 5 * time.Millisecond }
	b.policy(simvllm.Options{Latency: slow, Policy: func(c simvllm.Call) string {
		if isStep(c) {
			scrape()
		}
		return scripted.Retriever(c)
	}})
	_, b.Embedder.URL = b.serve(simvllm.Options{Latency: slow})
	if _, err := b.try(t.Context()); !fault.IsInput(err) || !strings.Contains(err.Error(), "MEMROLL_METRICS_TOKEN") {
		t.Fatalf("an address beyond loopback with no token: %v", err)
	}

	t.Setenv("MEMROLL_METRICS_TOKEN", "t")
	b.set("rollout.metrics=" + address)
	b.run()
	for i, want := range []string{`memroll_seconds_total{part="policy"}`, "goroutine", "401 "} {
		if got := scrape()[i]; !strings.Contains(got, want) {
			t.Errorf("no %q in %s", want, got)
		}
	}
	var line struct{ Seconds map[string]float64 }
	if err := json.Unmarshal([]byte(b.read(runfolder.MetricsFile)), &line); err != nil || line.Seconds["policy"] == 0 || line.Seconds["embedder"] == 0 || line.Seconds["judge"] != 0 {
		t.Errorf("%v, %v", line.Seconds, err)
	}
}
