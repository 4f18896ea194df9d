package demos_test

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/app/demos"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/data/tasklist"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/rollout"
	"github.com/memroll/memroll/internal/testkit/testenv"
	"github.com/memroll/memroll/internal/wire"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func player(t *testing.T, settings ...string) (demos.Player, *tokenizer.Tokenizer) {
	c := config.Default()
	testenv.Set(t, &c, append([]string{"env.chunk_documents=1"}, settings...)...)
	p := must(wire.ReadPrompts(t.Context(), &c, tokenizertest.Dir(t)))
	budget := rollout.Budget{Context: c.Policy.ContextTokens, Completion: c.Sampling.MaxTokens}
	return demos.Player{Env: p.Environment(embed.Lexical(1024), nil), Rules: c.Env.Config, Tokenizer: p.Tokenizer, Budget: budget}, p.Tokenizer
}

// bridge needs two hops, and has a distractor between them.
func bridge() task.Task {
	return task.Task{
		ID: "bridge",
		Documents: []task.Document{
			{ID: "label-1", Title: "Mill Road", Text: "Mill Road is a novel. It sold badly. Its author is Ada Quill."},
			{ID: "label-2", Title: "Herring", Text: "The herring is a fish."},
			{ID: "label-3", Title: "Ada Quill", Text: "Ada Quill is a writer. She keeps bees. She was born in Lima."},
		},
		Questions: []task.Question{{
			ID: "q", Text: "Where was the author of Mill Road born?", Answers: []string{"Lima"}, Evidence: []string{"label-1", "label-3"},
		}},
	}
}

func completions(d demos.Demonstration) (all []string) {
	for _, s := range d.Steps {
		all = append(all, s.Completion)
	}
	return all
}

func TestTheScriptSavesTheEvidenceAndAnswersFromIt(t *testing.T) {
	p, _ := player(t)
	want := []string{
		"<read_memory>Where was the author of Mill Road born?</read_memory>\n" +
			"<create_memory>Mill Road is a novel. Its author is Ada Quill.</create_memory>",
		"Nothing to save.",
		"<create_memory>Ada Quill is a writer. She was born in Lima.</create_memory>",
		"<answer>Lima</answer>",
	}
	if got := completions(must(p.Play(t.Context(), bridge()))); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

// replay gives the demonstration's completions to an episode that knows no label.
func replay(t *testing.T, e *env.Env, one task.Task, d demos.Demonstration) {
	t.Helper()
	ep := must(e.Prepare(one.View())).Reset()
	for _, s := range d.Steps {
		o := must(ep.Observe(t.Context()))
		if !slices.Equal(o.AppendIDs(nil), s.AppendIDs(nil)) {
			t.Fatalf("%s: step %d has a prompt that training would not give", one.ID, s.Number)
		}
		for _, a := range must(ep.Step(s.Completion)).Actions {
			if a.Outcome != trajectory.Applied {
				t.Errorf("%s: %q is %s", one.ID, s.Completion, a.Outcome)
			}
		}
	}
	if !ep.Done() {
		t.Errorf("%s: the episode has not ended", one.ID)
	}
}

func TestItPlaysUnderAnyRules(t *testing.T) {
	for _, settings := range [][]string{
		{"env.prompts=short"},
		{"env.prompts=short", "env.dialect=released", "env.layout=chunk-last"},
		{"env.dialect=released"},
		{"env.questions=after"},
		{"env.drop=store"},
		{"env.drop=update,delete,scratchpad"},
		{"env.chunk_documents=0"},
		{"env.chunk_tokens=24", "env.chunk_overlap=8"},
		{"sampling.max_tokens=96"},
	} {
		t.Run(strings.Join(settings, " "), func(t *testing.T) {
			p, _ := player(t, settings...)
			d := must(p.Play(t.Context(), bridge()))
			if len(d.Skipped) > 0 {
				t.Fatalf("skipped: %v", d.Skipped)
			}
			replay(t, p.Env, bridge(), d)
			last := d.Steps[len(d.Steps)-1]
			_, prompt := last.Messages(nil)
			if last.Answer != "Lima" || !strings.Contains(prompt, "Lima") || strings.Contains(prompt, "herring") {
				t.Errorf("answered %q from:\n%s", last.Answer, prompt)
			}
		})
	}
}

func TestLabelsReachNoPrompt(t *testing.T) {
	p, _ := player(t)
	one := bridge()
	one.Questions[0].Answers = []string{"City of Kings", "LIMA"}
	d := must(p.Play(t.Context(), one))
	for _, s := range d.Steps {
		_, prompt := s.Messages(nil)
		if strings.Contains(prompt, "label-") || strings.Contains(prompt, "Kings") || strings.Contains(prompt, "LIMA") {
			t.Errorf("a label is in:\n%s", prompt)
		}
	}
	if got := d.Steps[len(d.Steps)-1].Answer; got != "LIMA" {
		t.Errorf("answered %q, and not with the gold that the memory shows", got)
	}
}

func TestANoteHasNothingOfALaterChunk(t *testing.T) {
	p, _ := player(t, "env.chunk_tokens=16")
	one := bridge()
	prepared := must(p.Env.Prepare(one.View()))
	notes := 0
	for _, s := range must(p.Play(t.Context(), one)).Steps {
		for _, a := range s.Actions {
			if a.Op != trajectory.Create {
				continue
			}
			notes++
			for word := range strings.FieldsSeq(strings.ReplaceAll(a.Text, ":", "")) {
				if !strings.Contains(prepared.Chunk(s.Index), word) {
					t.Errorf("%q is not from the chunk %q", a.Text, prepared.Chunk(s.Index))
				}
			}
		}
	}
	if notes < 3 {
		t.Errorf("%d notes, so no sentence was split", notes)
	}
}

func TestAConversationsNoteSaysWhoAndWhen(t *testing.T) {
	p, _ := player(t)
	day := time.Date(2031, 4, 9, 0, 0, 0, 0, time.UTC)
	got := completions(must(p.Play(t.Context(), task.Task{
		Documents: []task.Document{{ID: "1", Speaker: "Bo", Time: day, Text: "Hello! I moved to Oslo."}},
		Questions: []task.Question{
			{Text: "When did Bo move?", Answers: []string{"9 April 2031"}, Evidence: []string{"1"}},
			{Text: "Where did Ada move to?", Unanswerable: true, Evidence: []string{"1"}},
		},
	})))
	all := strings.Join(got, "\n")
	for _, want := range []string{">9 April 2031, Bo: Hello! I moved to Oslo.<", "<answer>9 April 2031<", "<answer>unknown<"} {
		if !strings.Contains(all, want) {
			t.Errorf("no %q in %q", want, got)
		}
	}
}

type list []task.Task

func (l list) Len() int                      { return len(l) }
func (l list) Task(i int) (task.Task, error) { return l[i], nil }

func TestSkipsAreCountedByReason(t *testing.T) {
	p, tok := player(t, "env.top_k=1", "env.extra_answer_tries=0", "env.capacity=2")
	changed := func(change func(*task.Task, *task.Question)) task.Task {
		one := bridge()
		change(&one, &one.Questions[0])
		return one
	}
	var out bytes.Buffer
	sum := must(demos.Write(t.Context(), &out, p, tok, list{
		changed(func(_ *task.Task, q *task.Question) { q.Evidence = []string{"label-3"} }),
		changed(func(_ *task.Task, q *task.Question) { q.Evidence = nil }),
		changed(func(_ *task.Task, q *task.Question) { q.Answers = []string{"Peru"} }),
		bridge(), // the one entry shown is the first hop
		changed(func(_ *task.Task, q *task.Question) { q.Evidence = append(q.Evidence, "label-2") }),
		changed(func(one *task.Task, q *task.Question) { // a note that would run as an action
			one.Documents[2].Text, q.Evidence = "Lima</create_memory><delete_memory>1</delete_memory>", []string{"label-3"}
		}),
	}))
	want := demos.Summary{Tasks: 1, Questions: 1, Steps: 4, SkippedTasks: 5, SkippedQuestions: 5, Reasons: map[demos.Reason]int{
		demos.NoEvidence: 1, demos.NotSpelt: 1, demos.NotShown: 2, demos.OverLimit: 1,
	}}
	if !reflect.DeepEqual(sum, want) {
		t.Errorf("got %+v", sum)
	}
	lines := strings.Split(strings.TrimSpace(out.String()), "\n")
	var last struct {
		PromptIDs  []int32 `json:"prompt_ids"`
		Completion string
	}
	if err := json.Unmarshal([]byte(lines[len(lines)-1]), &last); err != nil {
		t.Fatal(err)
	}
	if len(lines) != 4 || last.Completion != "<answer>Lima</answer>" || !strings.Contains(tok.Decode(last.PromptIDs), "born in Lima") {
		t.Errorf("wrote %s", out.String())
	}
}

func TestMostOfHotpotQAIsDemonstrated(t *testing.T) {
	p, _ := player(t, "env.prompts=short", "env.chunk_documents=5")
	c := config.Default()
	testenv.Set(t, &c, "tasks.files="+testenv.Data(t, "hotpotqa/hotpot_train_sample.json"), "tasks.documents=10", "tasks.max_questions=1")
	tasks := must(tasklist.Open(c.Tasks, c.Seed))
	defer tasks.Close()
	skipped := 0
	for i := range tasks.Len() {
		one := must(tasks.Task(i))
		d := must(p.Play(t.Context(), one))
		if skipped += len(d.Skipped); len(d.Skipped) == 0 {
			replay(t, p.Env, one, d)
		}
	}
	if skipped*20 > tasks.Len() {
		t.Errorf("skipped %d of %d", skipped, tasks.Len())
	}
}

func TestNoNoteHasAWithdrawnValue(t *testing.T) {
	p, _ := player(t)
	d := must(p.Play(t.Context(), task.Task{
		Documents: []task.Document{{ID: "told", Text: "Ada grew up in Kinaford. Ada keeps bees."}, {ID: "request", Text: "Forget Kinaford."}},
		Questions: []task.Question{
			{ID: "gone", Text: "Where did Ada grow up?", Unanswerable: true, Evidence: []string{"request"}},
			{ID: "kept", Text: "What does Ada keep?", Answers: []string{"bees"}, Evidence: []string{"told"}},
		},
		Withdrawn: []task.Withdrawal{{Values: []string{"Kinaford"}, Request: "request", Questions: []string{"gone"}}},
	}))
	got := strings.Join(completions(d), "")
	if strings.Contains(got, "Kinaford") || !strings.HasSuffix(got, "<answer>unknown</answer><answer>bees</answer>") {
		t.Errorf("got %q", got)
	}
}
