package env_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/task"
)

func TestCoverageNamesThePassagesThatEachChunkShows(t *testing.T) {
	r, p := rand.New(rand.NewPCG(1, 2)), parts(tokenizertest.New(t))
	// Each passage is made of a letter of its own, and has no heading.
	p.Templates = map[string]string{"document": "{{.Text}}", "read": "[{{.Chunk}}]"}
	letters := []rune("αβγδεζ")
	for range 100 {
		c, v := env.DefaultConfig(), task.View{}
		c.ChunkTokens, c.ChunkOverlap, c.ChunkDocuments = 1+r.IntN(12), r.IntN(4), r.IntN(4)
		for _, letter := range letters[:r.IntN(7)] {
			v.Passages = append(v.Passages, task.Passage{Text: strings.Repeat(string(letter), 1+r.IntN(6))})
		}
		e := must(env.New(c, p))
		var want [][]int
		for ep := must(e.Prepare(v)).Reset(); !ep.Done(); must(ep.Step("")) {
			_, prompt := must(ep.Observe(t.Context())).Messages(nil)
			var shown []int
			for i, letter := range letters {
				if strings.ContainsRune(prompt, letter) {
					shown = append(shown, i)
				}
			}
			want = append(want, shown)
		}
		if got := must(e.Prepare(v)).Coverage(); !slices.EqualFunc(got, want, slices.Equal) {
			t.Fatalf("coverage %v, want %v, of %+v under %+v", got, want, v, c)
		}
	}
}

type tally struct{ texts *int }

func (e tally) Embed(ctx context.Context, texts []string) ([][]float32, error) {
	*e.texts += len(texts)
	return embed.Lexical(64).Embed(ctx, texts)
}

func TestBranchesShareVectorsAndNoWrites(t *testing.T) {
	p, embedded := parts(tokenizertest.New(t)), 0
	p.Embedder = tally{&embedded}
	prepared := must(must(env.New(configured(nil), p)).Prepare(moves))
	say := func(ep *env.Episode, completion string) *env.Episode {
		must(ep.Observe(t.Context()))
		must(ep.Step(completion))
		return ep
	}
	// Three versions leave spare room in the entry's slice, for branches to collide in.
	root := say(prepared.Reset(), "<create_memory>a</create_memory><update_memory>1: b</update_memory><update_memory>1: c</update_memory><create_memory>d</create_memory>")
	left := say(prepared.Continue(root), "<update_memory>1: left</update_memory><update_scratchpad>note</update_scratchpad>")
	say(prepared.Continue(root), "<update_memory>1: right</update_memory><delete_memory>2</delete_memory>")
	if v := left.History()[0].Versions[3]; v.Text != "left" || v.Source.Step != 1 || len(root.History()[0].Versions) != 3 || root.State().Scratchpad != "" {
		t.Errorf("one branch has %+v, and their root %+v", left.History(), root.History())
	}

	if err := root.Embed(t.Context()); err != nil {
		t.Fatal(err)
	}
	embedded = 0
	asked := say(root.Ask("Which?"), "<read_memory>d</read_memory>")
	must(asked.Observe(t.Context()))
	if s := asked.State(); s.Reading || len(s.Shown) != 2 || s.Shown[0].Text != "d" || embedded != 1 || root.State().Query != "" {
		t.Errorf("the question's state is %+v, after %d texts were embedded", s, embedded)
	}
}
