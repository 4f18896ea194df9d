package placement

import (
	"encoding/json"
	"flag"
	"maps"
	"os"
	"slices"
	"testing"
)

var update = flag.Bool("update", false, "rewrite testdata/commands.jsonl")

// trainer/tests/placement gives each of these lines to its server's own parser.
func TestTheCommandLinesAreThoseThatTheRealParsersAreGiven(t *testing.T) {
	odd := func(r *Request) { r.Policy.Name, r.ServedAs = "/models/a b=c.d", "-my.policy" }
	requests := map[string]Request{
		"full":     paper("8B", 8, 80),
		"lora":     paper("8B", 1, 80, set("trainer.lora_rank=20")),
		"parallel": paper("8B", 8, 80, separate, set("launch.tensor_parallel=2"), odd),
		"sampling": paper("8B", 1, 80, sampling),
		"both":     paper("8B", 1, 80, sampling, func(r *Request) { r.Reload, r.AdapterRank = true, 8 }),
	}
	var got []byte
	for _, kind := range []Kind{VLLM, SGLang} {
		servers := map[string]Server{}
		for name, r := range requests {
			r.Kind = kind
			p := mustMake(t, r)
			servers[name] = p.Replicas[0]
			if name == "full" {
				servers["embedder"] = *p.Embedder
			}
		}
		for _, name := range slices.Sorted(maps.Keys(servers)) {
			s := servers[name]
			line, _ := json.Marshal(map[string]any{"case": name, "kind": kind, "env": s.Env(), "flags": s.Flags(8123)})
			got = append(append(got, line...), '\n')
		}
	}
	const file = "testdata/commands.jsonl"
	if *update {
		if err := os.WriteFile(file, got, 0o666); err != nil {
			t.Fatal(err)
		}
	}
	if want, _ := os.ReadFile(file); string(want) != string(got) {
		t.Errorf("%s differs from these; run this test with -update, and then pytest on trainer/tests/placement:\n%s", file, got)
	}
}

// SGLang takes its fraction of the memory that is free when it starts, which depends on who started first.
func TestSGLangsCacheIsThePlannedOneOnAFullCardAndOnAnEmptyOne(t *testing.T) {
	p := mustMake(t, paper("8B", 1, 80, lora, sglang))
	for _, s := range []Server{p.Replicas[0], *p.Embedder} {
		for _, free := range []Bytes{s.Weights + s.Work + s.Cache, 80 * GB} {
			cache := min(Bytes(s.staticFraction()*float64(free))-s.Weights, s.Cache)
			if !near(int64(cache), int64(s.Cache), 0.01) || free-s.Weights-cache < s.Work {
				t.Errorf("%s gets a cache of %v with %v free, and the plan has %+v", s.Model, cache, free, s)
			}
		}
	}
}
