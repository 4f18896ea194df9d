package systems_test

import (
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/memory/memsys/memsystest"
	"github.com/memroll/memroll/internal/memory/systems"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

func (b *bench) contract(t *testing.T, name string, settings ...string) {
	t.Run(name, func(t *testing.T) {
		memsystest.Run(t, memsystest.Subject{System: b.build(name, settings...), Heard: func() (texts []string, completions int) {
			for _, c := range b.heard() {
				if texts = append(texts, c.Prompt); strings.HasSuffix(c.Path, "/completions") {
					completions++
				}
			}
			return texts, completions
		}})
	})
}

// roomy leaves room for the evidence beside the records of questions so alike.
var roomy = []string{"systems.top_k=8", "systems.dense_top_k=8", "systems.fluxmem.top_k=8"}

// eachSystem runs check side by side on the named systems, each on a bench of its own.
func eachSystem(t *testing.T, names []string, check func(b *bench, name string)) {
	t.Parallel()
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var settings []string
			if name == "http" {
				settings = []string{"systems.http.url=" + exampleAdapter(t)}
			}
			check(newBench(t, simvllm.Options{}, settings...), name)
		})
	}
}

func wrappedContract(b *bench, name string) {
	b.contract(b.T, name+"+source")
	b.contract(b.T, name+"+recursive", roomy...)
}

func TestEverySystemKeepsTheContract(t *testing.T) {
	eachSystem(t, systems.Names(), func(b *bench, name string) { b.contract(b.T, name) })
}

func TestTheToySystemKeepsTheContract(t *testing.T) {
	systems.WithRecent(t)
	b := newBench(t, simvllm.Options{})
	b.contract(t, "recent")
	wrappedContract(b, "recent")
}

// MemForest and FluxMem are wrapped in their own tests, and every system is in the slow tier.
func TestEachWrapperKeepsTheContract(t *testing.T) {
	eachSystem(t, []string{"crud", "rag"}, wrappedContract)
}

func TestTheContractHoldsThroughChatWithEveryOtherServer(t *testing.T) {
	t.Parallel()
	b := newBench(t, simvllm.Options{}, "policy.api=chat")
	servers := []string{"embedder.url=" + b.serve(simvllm.Options{}), "systems.reranker.url=" + b.serve(simvllm.Options{})}
	b.contract(t, "crud+recursive+source", servers...)
	b.contract(t, "rag2+source+recursive", append(servers, "systems.top_k=4")...)
	b.contract(t, "memagent", "systems.answerer.url="+b.serve(simvllm.Options{}), "systems.answerer.tokenizer="+tokenizertest.Dir(t))
}
