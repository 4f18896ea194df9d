package fleet_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv"
)

func TestTheWorkersCacheHitsReachTheMetrics(t *testing.T) {
	t.Parallel()
	var prompt, cached atomic.Int64
	s := newSite(t, 2, simvllm.Options{CacheTokens: 1 << 20, Policy: func(c simvllm.Call) string {
		if strings.Contains(c.Prompt, "# Actions") {
			prompt.Add(int64(len(c.PromptIDs)))
			cached.Add(int64(c.CachedTokens))
		}
		return scripted.Fallible(c)
	}})
	s.succeed(s.coordinator(), s.worker())
	text, err := os.ReadFile(filepath.Join(s.dir, runfolder.MetricsFile))
	testenv.Must(t, err)
	var line struct {
		Rate float64 `json:"cache_hit_rate"`
	}
	testenv.Must(t, json.Unmarshal(text, &line))
	if want := float64(cached.Load()) / float64(prompt.Load()); line.Rate != want || want == 0 {
		t.Errorf("the hit rate is %v, and the server's %v", line.Rate, want)
	}
}
