package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/memroll/memroll/internal/runfolder"
)

// A sample goes to the part of the innermost function that any part matches.
var parts = []struct {
	name      string
	functions *regexp.Regexp
}{
	{"tokenizer", regexp.MustCompile(`internal/inference/tokenizer\.`)},
	{"Arrow, zstd and files", regexp.MustCompile(`klauspost/compress|trainer_bridge\.|internal/runfolder\.|internal/platform/atomicfile\.`)},
	{"JSON and base64", regexp.MustCompile(`internal/inference/(client|backends/vllm)\.(decode|encode)|^encoding/json\.|go-json-experiment/`)},
	{"HTTP and sockets", regexp.MustCompile(`^net/http\.|internal/inference/client\.`)},
	{"search and embedding cache", regexp.MustCompile(`memroll/store\.|internal/inference/embed\.`)},
	{"prompts and actions", regexp.MustCompile(`memroll/(env|ops)\.`)},
	{"garbage collection", regexp.MustCompile(`^runtime\.(gcBgMarkWorker|gcAssistAlloc|bgsweep|bgscavenge)`)},
	{"scheduler", regexp.MustCompile(`^runtime\.(mcall|schedule)`)},
}

func profileRow(b *bench) []figure {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if b.failed(err) {
		return nil
	}
	free.Close()
	address, path := free.Addr().String(), filepath.Join(b.scratch, "cpu.prof")
	b.run(scenario{
		name: "profiled", tasks: even, groups: 96, inFlight: 128, servers: quick, settings: []string{"rollout.metrics=" + address},
		beside: func(ctx context.Context, dir string) error {
			if err := await(ctx, filepath.Join(dir, runfolder.BatchName(1))); err != nil {
				return err
			}
			profile, err := get("http://" + address + "/debug/pprof/profile?seconds=4")
			if err != nil {
				return err
			}
			return os.WriteFile(path, profile, 0o666)
		},
	})
	var traces string
	if b.err == nil {
		traces, _, b.err = execute(b.ctx, "go", "tool", "pprof", "-traces", path)
	}
	return []figure{note("where the client's CPU time goes", "%s", shares(traces))}
}

// shares sums the output of `go tool pprof -traces` by part, largest first.
func shares(traces string) string {
	spent, total := map[string]time.Duration{}, time.Duration(0)
	for trace := range strings.SplitSeq(traces, "-\n") {
		fields := append(strings.Fields(trace), "")
		if took, err := time.ParseDuration(fields[0]); err == nil {
			spent[partOf(fields[1:])] += took
			total += took
		}
	}
	names := slices.Sorted(maps.Keys(spent))
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(spent[b], spent[a]) })
	for i, name := range names {
		names[i] = fmt.Sprintf("%s %.0f%%", name, 100*spent[name].Seconds()/total.Seconds())
	}
	return strings.Join(names, "; ")
}

func partOf(stack []string) string {
	for _, function := range stack {
		for _, p := range parts {
			if p.functions.MatchString(function) {
				return p.name
			}
		}
	}
	return "other"
}

func get(url string) ([]byte, error) {
	response, err := http.Get(url)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", url, response.Status)
	}
	return io.ReadAll(response.Body)
}
