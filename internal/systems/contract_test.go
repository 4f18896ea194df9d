package systems_test

import (
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/memsys/memsystest"
	"github.com/memroll/memroll/internal/simvllm"
	"github.com/memroll/memroll/internal/systems"
	"github.com/memroll/memroll/internal/tokenizer/tokenizertest"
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

func TestEverySystemAndWrapperKeepsTheContract(t *testing.T) {
	for _, name := range systems.Names() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var settings []string
			if name == "http" {
				settings = []string{"systems.http.url=" + exampleAdapter(t)}
			}
			b := newBench(t, simvllm.Options{}, settings...)
			b.contract(t, name)
			b.contract(t, name+"+source")
			b.contract(t, name+"+recursive", roomy...)
		})
	}
}

func TestTheContractHoldsThroughChatWithEveryOtherServer(t *testing.T) {
	t.Parallel()
	b := newBench(t, simvllm.Options{}, "policy.api=chat")
	servers := []string{"embedder.url=" + b.serve(simvllm.Options{}), "systems.reranker.url=" + b.serve(simvllm.Options{})}
	b.contract(t, "crud+recursive+source", servers...)
	b.contract(t, "rag2+source+recursive", append(servers, "systems.top_k=4")...)
	b.contract(t, "memagent", "systems.answerer.url="+b.serve(simvllm.Options{}), "systems.answerer.tokenizer="+tokenizertest.Dir(t))
}
