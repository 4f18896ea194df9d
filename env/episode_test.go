package env_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/env/registry"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/ops"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// moves has one chunk for each passage under the tests' configuration.
var moves = task.View{
	Passages:  []task.Passage{{Title: "Ada", Text: "Ada moved to Lima."}, {Text: "Bo moved to Oslo."}},
	Questions: []string{"Where does Ada live?", "Where does Bo live?"},
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func parts(tok *tokenizer.Tokenizer) env.Parts {
	return env.Parts{Tokenizer: tok, Embedder: embed.Lexical(1024), Tools: &site{}, Environments: registry.Kinds(), Frame: func(system string) (env.Frame, error) {
		f, err := tok.Frame(system, nil)
		return env.Frame(f), err
	}}
}

func configured(change func(*env.Config)) env.Config {
	c := env.DefaultConfig()
	c.ChunkDocuments = 1
	if change != nil {
		change(&c)
	}
	return c
}

type player struct {
	*testing.T
	*env.Episode
}

func start(t *testing.T, v task.View, change func(*env.Config)) player {
	e := must(env.New(configured(change), parts(tokenizertest.New(t))))
	return player{t, must(e.Prepare(v)).Reset()}
}

func (p player) look() env.Observation { return must(p.Observe(p.Context())) }

func (p player) prompt() string {
	_, user := p.look().Messages(nil)
	return user
}

func (p player) say(completion string) env.Result {
	p.look()
	return must(p.Step(completion))
}

func (p player) sees(texts ...string) {
	p.Helper()
	for _, text := range texts {
		if !strings.Contains(p.prompt(), text) {
			p.Errorf("the prompt lacks %q:\n%s", text, p.prompt())
		}
	}
}

func (p player) misses(texts ...string) {
	p.Helper()
	for _, text := range texts {
		if strings.Contains(p.prompt(), text) {
			p.Errorf("the prompt shows %q:\n%s", text, p.prompt())
		}
	}
}

// path plays one completion until the end, and lists the positions.
func (p player) path(completion string) string {
	var at []string
	for !p.Done() {
		at = append(at, fmt.Sprint(string(p.look().Phase[0]), p.look().Index))
		p.say(completion)
	}
	return strings.Join(at, " ")
}

func released(c *env.Config) { c.Dialect = ops.Released }

func TestEveryChunkAndQuestionHasItsOwnBudget(t *testing.T) {
	const silent = "a0 a0 a0 a0 a1 a1 a1 a1"
	for _, c := range []struct {
		name, completion, want string
		change                 func(*env.Config)
	}{
		{"no tags", "hm", "r0 r1 " + silent, nil},
		{"answers", "<answer>x</answer>", "r0 r1 a0 a1", nil},
		{"released, no tags", "hm", "r0 r0 r0 r0 r1 r1 r1 r1 " + silent, released},
		{"released, a write", "<add_memory>x</add_memory>", "r0 r1 " + silent, released},
		{"released, a refused write", "<modify_memory>1: x</modify_memory><final_answer>x</final_answer>", "r0 r0 r0 r0 r1 r1 r1 r1 a0 a1", released},
		{"released, nothing to write with", "hm", "r0 r1 " + silent, func(c *env.Config) { c.Dialect, c.Drop = ops.Released, []string{"create"} }},
	} {
		if got := start(t, moves, c.change).path(c.completion); got != c.want {
			t.Errorf("%s: %s, want %s", c.name, got, c.want)
		}
	}
	if got := start(t, task.View{Questions: []string{"q"}}, nil).path("<answer>x</answer>"); got != "a0" {
		t.Errorf("no documents: %s", got)
	}
}

func TestOnlyMemoryCarriesOver(t *testing.T) {
	p := start(t, moves, nil)
	p.sees("Document 1:\nAda\nAda moved to Lima.", "Where does Bo live?")
	p.say("an aside <create_memory>Ada is in Peru</create_memory><update_scratchpad>a note</update_scratchpad>")
	p.sees("a note", "Oslo")
	p.misses("Lima", "an aside", "Peru") // no query yet
	p.say("<read_memory>Ada</read_memory><create_memory>Bo is in Norway</create_memory>")
	// The query carries into the answer phase, and sees writes made after it.
	p.sees("Memory 1: Ada is in Peru\nMemory 2: Bo is in Norway", "Query: Ada", "a note", "Where does Ada live?")
	p.misses("Oslo", "Where does Bo live?")
	if got := p.look().Retrieved; len(got) != 2 || got[0] != (trajectory.Hit{ID: 1, Score: 0.5}) {
		t.Errorf("retrieved %v", got)
	}
	if r := p.say("<answer>Peru</answer>"); r.Answer != "Peru" || r.StoreSize != 2 {
		t.Errorf("result %+v", r)
	}
	if h := p.History(); h[1].Versions[0].Source.Step != 1 || h[1].Versions[0].Source.Chunk != 1 {
		t.Errorf("history %+v", h)
	}
}

func TestHiddenQuestionsEachStartFromTheMemoryAsRead(t *testing.T) {
	conversation := task.View{Passages: []task.Passage{{Speaker: "Ada", Text: "I moved."}}, Questions: moves.Questions}
	for reveal, hidden := range map[env.Reveal]bool{env.After: true, env.Auto: true, env.Upfront: false} {
		p := start(t, conversation, func(c *env.Config) { c.Questions = reveal })
		if got := !strings.Contains(p.prompt(), "Where does"); got != hidden {
			t.Errorf("%s: questions hidden: %v", reveal, got)
		}
		p.say("<update_scratchpad>as read</update_scratchpad><read_memory>first query</read_memory>")
		p.say("<update_scratchpad>a hop</update_scratchpad><read_memory>second query</read_memory>")
		p.sees("a hop", "second query")
		p.say("<answer>x</answer>")
		if hidden {
			p.sees("as read", "first query")
		} else {
			p.sees("a hop", "second query")
		}
	}
}

func TestADroppedOperationLeavesThePromptAndIsRefused(t *testing.T) {
	const all = "<create_memory>kept</create_memory><read_memory>sought</read_memory><update_memory>1: kept</update_memory><delete_memory>9</delete_memory><update_scratchpad>noted</update_scratchpad>"
	for _, c := range []struct{ drop, tags, shown string }{
		{"create", "create_memory", "sought noted"},
		{"read", "read_memory", "noted"},
		{"update", "update_memory", "kept sought noted"},
		{"delete", "delete_memory", "kept sought noted"},
		{"scratchpad", "scratchpad", "kept"}, // and the query is no stand-in for it
		{"store", "create_memory read_memory update_memory delete_memory", "noted"},
		{"memory", "_memory scratchpad Refused", ""},
	} {
		t.Run(c.drop, func(t *testing.T) {
			config := configured(func(config *env.Config) { config.Drop = []string{c.drop} })
			p := start(t, moves, func(c *env.Config) { *c = config })
			for range 2 {
				for _, a := range p.say(all + "<answer>x</answer>").Actions {
					if (a.Outcome == trajectory.Dropped) != slices.Contains(config.Dropped(), a.Op) {
						t.Errorf("%s: %s", a.Op, a.Outcome)
					}
				}
				p.misses(strings.Fields(c.tags)...)
				for _, text := range []string{"kept", "sought", "noted"} {
					if strings.Contains(c.shown, text) {
						p.sees(text)
					} else {
						p.misses(text)
					}
				}
			}
		})
	}
}

func TestARefusalIsNamedWithoutItsArgument(t *testing.T) {
	p := start(t, moves, func(c *env.Config) { c.Capacity = 1 })
	p.sees("at most 1 entries")
	p.say("<create_memory>a</create_memory><create_memory>secret</create_memory><update_memory>777: secret</update_memory><delete_memory>secret</delete_memory><answer>secret</answer>")
	p.sees("create_memory: the store is full", "update_memory: no entry", "delete_memory: not written", "answer: not available", "holds 1 of at most 1")
	p.misses("secret", "777")
}

func TestMemoryIsShownWithinItsLimits(t *testing.T) {
	// The tests' tokenizer takes digits one at a time.
	p := start(t, moves, func(c *env.Config) { c.ScratchpadTokens, c.QueryTokens, c.RetrievedTokens, c.TopK = 4, 3, 7, 3 })
	p.say("<update_scratchpad>123456</update_scratchpad><read_memory>98765</read_memory>" +
		"<create_memory>11111</create_memory><create_memory>22222</create_memory><create_memory>33333</create_memory>")
	p.sees("\n1234\n", "Query: 987\nMemory 3: 33333\nMemory 2: 22\n\n")
	if got := p.look().Retrieved; len(got) != 2 {
		t.Errorf("retrieved %v, but two entries are shown", got)
	}
}

func TestReleasedEntriesAreNumberedByPosition(t *testing.T) {
	p := start(t, moves, released)
	p.say("<add_memory>Ada</add_memory><add_memory>Bo</add_memory><update_query>Bo</update_query>")
	p.sees("Memory 1: Bo\nMemory 2: Ada")
	p.say("<modify_memory>Memory 1: Bo moved</modify_memory>")
	p.sees("Memory 1: Bo moved\nMemory 2: Ada")
}

type embedFunc func([]string) error

func (f embedFunc) Embed(ctx context.Context, texts []string) ([][]float32, error) {
	if err := f(texts); err != nil {
		return nil, err
	}
	return embed.Lexical(64).Embed(ctx, texts)
}

func TestObserveCanBeRepeatedAndInstructsQueriesOnly(t *testing.T) {
	down, pt := errors.New("down"), parts(tokenizertest.New(t))
	var calls [][]string
	pt.Embedder = embedFunc(func(texts []string) error {
		if calls = append(calls, texts); len(calls) == 1 {
			return down
		}
		return nil
	})
	e := must(env.New(configured(func(c *env.Config) { c.QueryInstruction = "Find: " }), pt))
	p := player{t, must(e.Prepare(moves)).Reset()}
	p.say("<create_memory>a fact</create_memory><read_memory>q</read_memory>")
	if _, err := p.Observe(t.Context()); !errors.Is(err, down) {
		t.Fatalf("got %v", err)
	}
	if _, err := p.Step("x"); !errors.Is(err, env.ErrNotObserved) {
		t.Fatalf("got %v", err)
	}
	p.sees("a fact", "Query: q")
	if got := fmt.Sprint(calls); got != "[[a fact Find: q] [a fact Find: q]]" {
		t.Errorf("embedded %s", got)
	}
	p.path("")
	if _, err := p.Observe(t.Context()); !errors.Is(err, env.ErrDone) {
		t.Errorf("got %v", err)
	}
}

func TestAThinkBlockOpenedByThePromptIsNotExecuted(t *testing.T) {
	pt := parts(tokenizertest.New(t))
	pt.Frame = func(string) (env.Frame, error) { return env.Frame{After: "<think>\n", OpensThinking: true}, nil }
	p := player{t, must(must(env.New(configured(nil), pt)).Prepare(moves)).Reset()}
	if r := p.say("<create_memory>cut off while thinking</create_memory>"); len(r.Actions) != 0 {
		t.Errorf("ran %v", r.Actions)
	}
}
