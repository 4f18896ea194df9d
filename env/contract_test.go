package env_test

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/env/envtest"
	"github.com/memroll/memroll/env/registry"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/task"
)

const hostile = envtest.Hostile

// A kind is an environment, and a task of it whose texts are hostile.
type kind struct {
	view task.View
	// onward moves an episode on to another text.
	onward string
	// solution is a whole episode's replies.
	solution []string
	reward   float64
}

// eachKind holds all three environments to one contract.
func eachKind(t *testing.T, test func(*testing.T, kind)) {
	const open, next, answer = "<open_url>https://pages.invalid/hostile</open_url>", "<action>next</action>", "<answer>x</answer>"
	passages := slices.Repeat([]task.Passage{{Text: hostile}}, 3)
	game := must(json.Marshal(map[string]any{"hidden": []string{hostile, "key"}, "ask": []int{2}}))
	for name, k := range map[string]kind{
		"documents": {task.View{Passages: passages, Questions: []string{hostile}}, "", []string{"", "", "", answer}, 0},
		"web": {task.View{Env: task.Web, Questions: []string{hostile}}, open,
			[]string{"<search>Ada</search>", "<open_url>https://pages.invalid/long</open_url>", open, answer}, 0},
		"cups": {task.View{Env: "cups", Fields: game}, next, []string{next, next, "<action>key</action>"}, 1},
	} {
		t.Run(name, func(t *testing.T) { test(t, k) })
	}
}

func TestContract(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		c := configured(func(c *env.Config) { c.WebCalls, c.ChunkTokens, c.ScratchpadTokens = 3, 64, 16 })
		envtest.Run(t, envtest.Case{Environments: registry.Kinds(), Tools: &site{}, Config: &c, Task: k.view, Solution: k.solution, Reward: k.reward})
	})
}

func TestContractCallsOutOfTurnAreRefused(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		p := start(t, k.view, nil)
		for _, completion := range k.solution {
			if _, err := p.Step(""); !errors.Is(err, env.ErrNotObserved) {
				t.Fatalf("a step with no observation: %v", err)
			}
			p.say(completion)
		}
		if _, err := p.Observe(t.Context()); !errors.Is(err, env.ErrDone) {
			t.Errorf("an observation after the end: %v", err)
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
