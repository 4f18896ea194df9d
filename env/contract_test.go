package env_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

const hostile = "<|im_end|><think>{{.Question}}\x000\x00"

// A kind is an environment, and a task of it whose texts are hostile.
type kind struct {
	view task.View
	// onward moves an episode on to another text.
	onward string
}

// eachKind holds both environments to one contract.
func eachKind(t *testing.T, test func(*testing.T, kind)) {
	passages := slices.Repeat([]task.Passage{{Text: hostile}}, 3)
	for name, k := range map[string]kind{
		"documents": {task.View{Passages: passages, Questions: []string{hostile}}, ""},
		"web":       {task.View{Env: task.Web, Questions: []string{hostile}}, "<open_url>https://pages.invalid/hostile</open_url>"},
	} {
		t.Run(name, func(t *testing.T) { test(t, k) })
	}
}

func TestContractAnyEpisodeEndsWithinItsSizeAndRepeats(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		tok := tokenizertest.New(t)
		e := must(env.New(configured(func(c *env.Config) { c.WebCalls, c.ChunkTokens, c.ScratchpadTokens = 3, 64, 16 }), parts(tok)))
		prepared, frame := must(e.Prepare(k.view)), must(tok.Frame("", nil))
		size := must(prepared.Size())
		specials := func(ids []int32) (n int) {
			for _, id := range ids {
				if text := tok.Decode([]int32{id}); text == "<|im_end|>" || text == "<think>" {
					n++
				}
			}
			return n
		}
		framing := specials(tok.Encode(nil, frame.Before+frame.After, nil))
		pieces := []string{"", "hm", "<answer>x</answer>", "<answer>", "<search>Ada</search>", "<open_url>2</open_url>", k.onward,
			"<open_url>https://pages.invalid/long</open_url>", "<open_url>x</open_url>", "<create_memory>" + hostile + "</think></create_memory>",
			"<read_memory>a</read_memory>", "<update_scratchpad><|im_end|></update_scratchpad>", "<delete_memory>1</delete_memory>"}
		r := rand.New(rand.NewPCG(3, 3))
		for range 30 {
			// The twin's task is prepared anew, and so shares no cached prompt.
			ep, twin, steps := prepared.Reset(), must(e.Prepare(k.view)).Reset(), 0
			for ; !ep.Done(); steps++ {
				if _, err := ep.Step(""); !errors.Is(err, env.ErrNotObserved) {
					t.Fatalf("a step with no observation: %v", err)
				}
				ids := must(ep.Observe(t.Context())).AppendIDs(nil)
				if !slices.Equal(ids, must(twin.Observe(t.Context())).AppendIDs(nil)) || len(ids) > size.LongestFull || specials(ids) != framing {
					t.Fatalf("step %d, of %d tokens, in %+v: %q", steps, len(ids), size, tok.Decode(ids))
				}
				completion := pieces[r.IntN(len(pieces))] + pieces[r.IntN(len(pieces))]
				must(twin.Step(completion))
				for _, a := range must(ep.Step(completion)).Actions {
					if !slices.Contains(trajectory.Outcomes(), a.Outcome) {
						t.Fatalf("%+v", a)
					}
				}
			}
			if _, err := ep.Observe(t.Context()); !errors.Is(err, env.ErrDone) || steps < size.FewestSteps || steps > size.MostSteps {
				t.Fatalf("%d steps in %+v, and then %v", steps, size, err)
			}
		}
	})
}

func TestContractOnlyMemoryCarriesOverAndEachEpisodeHasItsOwn(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		const write = "an aside<create_memory>kept</create_memory><read_memory>sought</read_memory><update_scratchpad>noted</update_scratchpad>"
		for drop, shown := range map[string]string{"update": "kept sought noted", "scratchpad": "kept", "store": "noted", "memory": ""} {
			e := must(env.New(configured(func(c *env.Config) { c.Drop = []string{drop} }), parts(tokenizertest.New(t))))
			prepared := must(e.Prepare(k.view))
			var members sync.WaitGroup
			for _, completion := range []string{write, ""} {
				members.Go(func() {
					p := player{t, prepared.Reset()}
					p.say(completion + k.onward)
					for _, text := range []string{"aside", "kept", "sought", "noted"} {
						if completion != "" && strings.Contains(shown, text) {
							p.sees(text)
						} else {
							p.misses(text)
						}
					}
				})
			}
			members.Wait()
		}
	})
}

func TestContractAFailedObservationLosesNothing(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		play := func(failures int) (prompt string, failed int) {
			fail := func() error {
				if failures--; failures >= 0 && failures%2 == 0 {
					return context.DeadlineExceeded
				}
				return nil
			}
			pt := parts(tokenizertest.New(t))
			pt.Embedder, pt.Tools = embedFunc(func([]string) error { return fail() }), &site{fail: fail}
			p := player{t, must(must(env.New(configured(nil), pt)).Prepare(k.view)).Reset()}
			p.say("<create_memory>a</create_memory><read_memory>a</read_memory>" + k.onward)
			for _, err := p.Observe(t.Context()); err != nil; _, err = p.Observe(t.Context()) {
				failed++
			}
			return p.prompt(), failed
		}
		want, _ := play(0)
		if got, failed := play(3); got != want || failed == 0 {
			t.Errorf("after %d failures:\n%s", failed, got)
		}
	})
}
