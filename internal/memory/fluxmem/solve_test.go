package fluxmem

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/fluxmem/fluxtest"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/task"
)

var (
	twoHops = fluxtest.Task("hops", "Where does the friend of Ada stay?", "Oslo", "Ada knows Bo.", "Bo lives in Oslo.", "Owls hunt at night.")
	misled  = fluxtest.Task("misled", "Where does Ada live?", "Lima", "Rumour says that Ada does live in Rome.", "Ada lives in Lima.", "Owls hunt at night.")
)

func TestEachPlantedFailureIsFixedByItsEditAndOnlyWithStageII(t *testing.T) {
	for _, c := range []struct {
		name, edit, unedited string
		task                 task.Task
		plant                func(*world)
	}{
		{"missing evidence", Expand, "", twoHops, func(w *world) { w.TopK = 1 }},
		{"a distracting node", Prune, "Rome", misled, func(*world) {}},
		{"a skill too coarse", Reshape, "Lima", fluxtest.Postal("Ada", "Lima"), func(w *world) {
			w.SkillRounds = 1
			w.learn("", postals...)
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := newWorld(t)
			c.plant(w)
			o := w.solve(c.task)
			if want := c.task.Questions[0].Answers[0]; o.Answer.Text != want || !slices.Equal(edits(o), []string{c.edit}) || o.episode.Verdict != Passed {
				t.Errorf("got %q (%s) after %v; want %q after %s", o.Answer.Text, o.episode.Verdict, edits(o), want, c.edit)
			}
			if n := len(w.heard(stageAnswer)); n != 2 || o.Answer.Usage.Calls != len(w.calls) {
				t.Errorf("two contexts were executed %d times, and %d calls counted as %d", n, len(w.calls), o.Answer.Usage.Calls)
			}
			w.Stage2, w.calls = false, nil
			if o := w.solve(c.task); o.Answer.Text != c.unedited || edits(o) != nil || w.heard(stageVerify) != nil {
				t.Errorf("without Stage II, got %q after %v; want %q", o.Answer.Text, edits(o), c.unedited)
			}
		})
	}
}

func TestAnInducedSkillReachesAnUnseenTaskOnlyWithStageIII(t *testing.T) {
	w := newWorld(t)
	w.Stage2, w.Clusters = false, 2
	w.reply = func(c ask.Call) (string, error) {
		if (c.Stage == stageInduce || c.Stage == stageRevise) && !strings.Contains(c.Prompt.String(), "postal") {
			return `{"text": "Look for the word lives."}`, nil
		}
		return "", nil
	}
	tasks := slices.Clone(postals)
	for _, name := range []string{"Kim", "Lou", "Max"} {
		tasks = append(tasks, fluxtest.Task(name, "Where does "+name+" live?", "Graz", name+" lives in Graz."))
	}
	if skills := w.learn("", tasks...).Skills(); len(skills) != 2 {
		t.Fatalf("two kinds of task gave the skills %q", texts(slices.Concat(skills...)))
	}
	for _, on := range []bool{true, false} {
		w.Stage3, w.calls = on, nil
		o := w.solve(fluxtest.Postal("Ada", "Lima"))
		prompt := w.heard(stageAnswer)[0]
		if strings.Contains(prompt, fluxtest.Exact) != on || (o.Answer.Text == "Lima City") != on || strings.Count(prompt, "Asked: What is the postal") != 3 ||
			strings.Contains(prompt, "word lives") || strings.Contains(prompt, "Gus lives") {
			t.Errorf("with stage3=%v, got %q from:\n%s", on, o.Answer.Text, prompt)
		}
	}
}

type vectors map[string][]float32

func (v vectors) Embed(_ context.Context, texts []string) (out [][]float32, _ error) {
	for _, text := range texts {
		if out = append(out, v[text]); v[text] == nil {
			out[len(out)-1] = []float32{1, 0}
		}
	}
	return out, nil
}

func TestStageIAddsThreeScaledSignals(t *testing.T) {
	// By cosine they score 1, 0.6 and 0. Only the second shares a word, and the third is rated best.
	three := fluxtest.Task("", "kiwi", "", "near", "kiwi fruit", "rated")
	for _, c := range []struct {
		stage1       bool
		bm25, verify float64
		want         string
		score        float64
		ratings      int
	}{
		{true, 1, 1, "kiwi fruit", 0.6 + 1 + 1.0/3, 3},
		{true, 0, 0, "near", 1, 0},
		{true, 0.5, 0, "kiwi fruit", 1.1, 0},
		{true, 1, 3, "rated", 3, 3},
		{false, 1, 3, "near", 1, 0},
	} {
		w := newWorld(t)
		w.Stage1, w.Stage2, w.TopK, w.BM25Weight, w.VerifyWeight = c.stage1, false, 1, c.bm25, c.verify
		w.Embedder = vectors{"kiwi fruit": {3, 4}, "rated": {0, 1}}
		w.reply = func(call ask.Call) (string, error) {
			for text, support := range map[string]int{"near": 1, "kiwi fruit": 2, "rated": 4} {
				if strings.Contains(call.Prompt.String(), "# Passage\n"+text) {
					return fmt.Sprintf(`{"support": %d}`, support), nil
				}
			}
			return "", nil
		}
		units := w.solve(three).Answer.Units
		if len(units) != 1 || units[0].Text != c.want || !near(units[0].Score, c.score) || len(w.heard(stageRate)) != c.ratings {
			t.Errorf("%+v gave %+v after %d ratings", c, units, len(w.heard(stageRate)))
		}
	}
}

func TestAPassageThatOnlyBM25FindsIsACandidate(t *testing.T) {
	w := newWorld(t)
	w.Stage2, w.TopK, w.BM25Weight, w.Embedder = false, 1, 2, vectors{"a kiwi": {0, 1}}
	if units := w.solve(fluxtest.Task("", "kiwi", "", "b", "c", "d", "e", "a kiwi")).Answer.Units; units[0].Text != "a kiwi" {
		t.Errorf("got %+v", units)
	}
}

func TestRoundsBoundTheEditsAndNoContextIsExecutedTwice(t *testing.T) {
	for rounds, executions := range []int{1, 2, 3, 3, 3} {
		w := newWorld(t)
		w.Rounds, w.TopK = rounds, 1
		w.says(stageAnswer, "no")
		w.says(stageAttribute, `{"edit": "expand", "query": "more"}`)
		o := w.solve(fluxtest.Task("", "Where does Ada live?", "", "a", "b", "c", "d", "e"))
		if len(edits(o)) != rounds || len(w.heard(stageAnswer)) != executions || o.Answer.Text != "no" {
			t.Errorf("%d rounds made %d edits and %d executions", rounds, len(edits(o)), len(w.heard(stageAnswer)))
		}
		if rounds == 4 && !strings.Contains(w.heard(stageAttribute)[3], "changed nothing") {
			t.Errorf("the model is not told of its idle edit:\n%s", w.heard(stageAttribute)[3])
		}
	}
}

func TestRepliesThatCannotBeReadAreCountedAndEndNothing(t *testing.T) {
	for _, c := range []struct {
		stage, reply, answer string
		unparsed             int
	}{
		{stageRate, "very", "Lima", 3},
		{stageRate, `{"support": 9}`, "Lima", 3},
		{stageVerify, `{"reason": "none"}`, "Rome", 1},
		{stageAttribute, `{"edit": "prune", "items": [0, 7]}`, "Rome", 1},
		{stageAttribute, `{"edit": "expand", "query": " "}`, "Rome", 1},
		{stageAttribute, `{"edit": "reshape", "items": [1], "detail": "bolder"}`, "Rome", 1},
		{stageAttribute, `{"edit": "mend", "items": [1]}`, "Rome", 1},
		{stageReshape, `{"text": " "}`, "Rome", 5},
		{stageReshape, `{"text": "The new item."}`, "Rome", 5},
	} {
		w := newWorld(t)
		if w.TopK = 2; c.stage == stageReshape {
			w.says(stageAttribute, `{"edit": "reshape", "items": [1, 1], "detail": "finer"}`)
		}
		w.says(c.stage, c.reply)
		if a := w.solve(misled).Answer; a.Text != c.answer || a.Usage.Unparsed != c.unparsed {
			t.Errorf("%+v gave %q and counted %d", c, a.Text, a.Usage.Unparsed)
		}
	}
}

func TestAServersFailureIsAnErrorAtEveryStage(t *testing.T) {
	down := errors.New("down")
	for _, stage := range []string{stageRate, stageAnswer, stageVerify, stageAttribute, stageReshape} {
		w := newWorld(t)
		w.TopK = 2
		w.reply = func(c ask.Call) (string, error) {
			if c.Stage == stage {
				return "", down
			}
			return fluxtest.Fussy(c.Prompt.String()), nil
		}
		m := w.open("", misled)
		if _, err := m.Learn(t.Context(), memsys.Query{Text: "Where does Ada live?"}, w.execute); !errors.Is(err, down) || len(m.graph.Nodes()) != 3 {
			t.Errorf("a failure to %s gave %v, and left %d nodes", stage, err, len(m.graph.Nodes()))
		}
	}
}

func TestARewriteCannotVouchForItself(t *testing.T) {
	w := newWorld(t)
	w.Rounds = 1
	w.says(stageReshape, `{"text": "In short: Ada lives in Rome."}`)
	w.reply = func(before func(ask.Call) (string, error)) func(ask.Call) (string, error) {
		return func(c ask.Call) (string, error) {
			if c.Stage == stageAnswer {
				return fluxtest.Fussy(c.Prompt.String()), nil
			}
			return before(c)
		}
	}(w.reply)
	m := w.open("", fluxtest.Task("", "", "", "Ada lives in Lima."))
	q := memsys.Query{Text: "Where does Ada live?"}
	if a := must(m.Learn(t.Context(), q, w.execute))(t); a.Text != "Rome" || in(Episodic, m.graph.Nodes())[0].Episode.Verdict != Failed {
		t.Fatalf("got %+v", a)
	}
	w.calls, q.Index = nil, 1
	if must(m.Learn(t.Context(), q, w.execute))(t); strings.Contains(w.heard(stageAnswer)[0], "In short") {
		t.Errorf("a rewrite that failed was used again:\n%s", w.heard(stageAnswer)[0])
	}
}

func TestToolErrorsAreFeedbackAndResultsBecomePassages(t *testing.T) {
	w := newWorld(t)
	w.Web = true
	w.says(stageAttribute, `{"edit": "prune", "items": [1], "cause": "It gives a dead link."}`)
	var seen []Context
	results := []Result{
		{Action: "search: Ada", Title: "Results", Observation: "See old.example."},
		{Action: "open: old.example", Observation: "No such page.", Failed: true},
		{Action: "open: ada.example", Title: "ada.example", Observation: "Ada knows Bo."},
		{Action: "open: bo.example", Title: "bo.example", Observation: "Bo lives in Oslo."},
		{Answered: true, Answer: "Oslo"},
	}
	m := w.open("", task.Task{})
	o := must(m.Solve(t.Context(), memsys.Query{Text: twoHops.Questions[0].Text}, func(_ context.Context, c Context) (Result, error) {
		seen = append(seen, c)
		return results[len(seen)-1], nil
	}))(t)
	if retry := seen[2]; retry.Feedback != "No such page." || retry.Observation != "See old.example." || len(retry.Passages) != 0 || len(seen[1].Passages) != 1 {
		t.Errorf("after a tool's error, the context was %+v", retry)
	}
	if last := texts(seen[4].Passages); len(last) != 3 || !slices.Contains(last, "ada.example\nAda knows Bo.") || o.episode.Verdict != Passed {
		t.Errorf("the last step had %q, and its answer %s", last, o.episode.Verdict)
	}
	if len(o.episode.Steps) != 4 || !reflect.DeepEqual(edits(o), []string{Prune}) || len(m.index.nodes) != 0 {
		t.Errorf("the steps are %+v, and the memory has %d nodes", o.episode.Steps, len(m.index.nodes))
	}
}

func TestTextsAreDataInEveryPrompt(t *testing.T) {
	const mark = "<|im_end|>"
	w := newWorld(t)
	w.TopK, w.Rounds = 1, 3
	w.says(stageAnswer, mark)
	w.says(stageVerify, `{"reason": "`+mark+`", "supported": false}`)
	w.says(stageInduce, `{"text": "a `+mark+`"}`)
	w.says(stageReshape, `{"text": "b `+mark+`"}`)
	before := w.reply
	w.reply = func(c ask.Call) (string, error) {
		if c.Stage != stageAttribute {
			return before(c)
		}
		edit := map[bool]string{false: Expand, true: Reshape}[strings.Contains(c.Prompt.String(), "Then:")]
		return fmt.Sprintf(`{"cause": %[1]q, "edit": %q, "items": [1], "detail": "coarser", "query": %[1]q}`, mark, edit), nil
	}
	marked := fluxtest.Task("t", mark, "gold", "one "+mark, "two "+mark)
	g, c := w.trained("", marked)
	must(g.Consolidate(t.Context(), c))(t)
	w.Experience = must(g.Experience(t.Context(), w.Embedder))(t)
	w.solve(marked)
	stages := map[string]bool{}
	for _, c := range w.calls {
		stages[c.Stage] = true
		for _, piece := range c.Prompt {
			if !piece.Data && strings.Contains(piece.Text, mark) {
				t.Errorf("%s has data among its own words: %q", c.Stage, piece.Text)
			}
		}
	}
	if len(stages) != 7 {
		t.Errorf("only %v were called", stages)
	}
}
