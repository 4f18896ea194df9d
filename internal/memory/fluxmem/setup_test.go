package fluxmem

import (
	"context"
	"flag"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/fluxmem/fluxtest"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/platform/settings"
	"github.com/memroll/memroll/task"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	m.Run()
}

var defaults = sync.OnceValue(func() Settings { return settings.Default[Settings]() })

// world is options around a scripted model that records its calls.
type world struct {
	*testing.T
	Options
	// reply, unless it returns nothing, speaks in place of [fluxtest.Policy].
	reply func(ask.Call) (string, error)

	mu    sync.Mutex
	calls []ask.Call
}

func newWorld(t *testing.T) *world {
	w := &world{T: t, reply: func(ask.Call) (string, error) { return "", nil }}
	w.Settings = defaults()
	w.Models = ask.Models{Embedder: embed.Lexical(1024), Model: ask.Func(func(_ context.Context, c ask.Call) (ask.Reply, error) {
		w.mu.Lock()
		w.calls = append(w.calls, c)
		w.mu.Unlock()
		text, err := w.reply(c)
		if text == "" {
			text = fluxtest.Policy(c.Prompt.String())
		}
		return ask.Reply{Text: text}, err
	})}
	w.Pack = func(documents []memsys.Document) (units []memsys.Unit) {
		for _, d := range documents {
			units = append(units, memsys.Unit{Text: d.Text, Sources: []memsys.Source{d.Source}})
		}
		return units
	}
	return w
}

// says has the model give one reply to every call of a stage.
func (w *world) says(stage, text string) {
	before := w.reply
	w.reply = func(c ask.Call) (string, error) {
		if c.Stage == stage {
			return text, nil
		}
		return before(c)
	}
}

const stageAnswer = "answer"

func (w *world) execute(ctx context.Context, c Context) (Result, error) {
	reply, err := w.Model.Ask(ctx, ask.Call{Stage: stageAnswer, Prompt: list(c.Guidance(), "Passages", "Passage", 1, texts(c.Passages)).Section("Question", c.Question)})
	return Result{Answered: true, Answer: strings.TrimSuffix(strings.TrimPrefix(reply.Text, "<answer>"), "</answer>")}, err
}

// heard returns the prompts of a stage, or of all.
func (w *world) heard(stage string) (prompts []string) {
	for _, c := range w.calls {
		if stage == "" || c.Stage == stage {
			prompts = append(prompts, c.Prompt.String())
		}
	}
	return prompts
}

func must[T any](v T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) open(path string, t task.Task) *Memory {
	w.Helper()
	m := must(Open(w.Context(), path, w.Options))(w)
	w.Cleanup(func() { _ = m.Close() })
	documents, _ := memsys.Visible(t)
	w.must(m.Ingest(w.Context(), documents))
	return m
}

func (w *world) solve(t task.Task) Outcome {
	w.Helper()
	return must(w.open("", t).Solve(w.Context(), memsys.Query{Text: t.Questions[0].Text}, w.execute))(w)
}

// trained returns a graph with an episode for each task, whose key is its id, and how to consolidate it.
func (w *world) trained(path string, tasks ...task.Task) (*Graph, Consolidation) {
	w.Helper()
	g := must(Create(w.Context(), path))(w)
	w.Cleanup(func() { _ = g.Close() })
	w.must(g.Train(w.Context(), map[string]string{"model": "scripted"}))
	golds := map[string]string{}
	for _, t := range tasks {
		if golds[t.ID] = t.Questions[0].Answers[0]; !slices.ContainsFunc(g.Tasks(), func(held Task) bool { return held.Key == t.ID }) {
			w.Task = t.ID
			o := w.solve(t)
			w.must(g.Add(w.Context(), Task{Key: t.ID, ID: t.ID}, o, o.Answer.Text == golds[t.ID]))
		}
	}
	w.Task = ""
	return g, Consolidation{
		Options: w.Options, Tokens: func(s string) int { return len(strings.Fields(s)) }, Concurrency: 4,
		Replay: func(ctx context.Context, r Replay) (Outcome, bool, error) {
			o, err := r.Solve(ctx, w.Options, w.execute)
			return o, o.Answer.Text == golds[r.Task], err
		},
	}
}

var postals = []task.Task{fluxtest.Postal("Gus", "Bern"), fluxtest.Postal("Hal", "Cork"), fluxtest.Postal("Ida", "Doha"), fluxtest.Postal("Jo", "Faro")}

// learn gives w the experience of the tasks.
func (w *world) learn(path string, tasks ...task.Task) *Graph {
	w.Helper()
	g, c := w.trained(path, tasks...)
	must(g.Consolidate(w.Context(), c))(w)
	w.Experience, w.calls = must(g.Experience(w.Context(), w.Embedder))(w), nil
	return g
}

// edits returns the kinds of the edits that were made, in order.
func edits(o Outcome) (kinds []string) {
	for _, s := range o.episode.Steps {
		for _, t := range s.Tries {
			for _, e := range t.Edits {
				kinds = append(kinds, e.Kind)
			}
		}
	}
	return kinds
}

func unitTexts(units []memsys.Unit) (all []string) {
	for _, u := range units {
		all = append(all, u.Text)
	}
	return all
}
