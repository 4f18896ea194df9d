package eval_test

import (
	"encoding/csv"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/task"
)

// wrongAbout answers wrongly where wrong says so of the person asked about.
func wrongAbout(wrong func(c simvllm.Call, person string) bool) simvllm.Options {
	return simvllm.Options{Policy: func(c simvllm.Call) string {
		reply := player(c)
		if strings.HasPrefix(reply, "<answer>") && wrong(c, asked.FindStringSubmatch(c.Prompt)[1]) {
			return "<answer>the moon</answer>"
		}
		return reply
	}}
}

func TestEveryQuestionIsCountedAndSetAgainstRAG(t *testing.T) {
	b := newBench(t, 5, wrongAbout(func(c simvllm.Call, person string) bool {
		if isCRUD(c) {
			return slices.Contains([]string{"Ada0", "Bo0", "Ada1", "Bo4"}, person)
		}
		return person == "Bo2" || person == "Bo4"
	}), "eval.systems=crud,rag")
	s := b.run()
	crud, rag := s.Systems["crud"], s.Systems["rag"]
	b.want("accuracy", crud.Accuracy, 0.6)
	b.want("benefit", crud.Benefit, 0.1)
	b.want("tax", crud.Tax, 0.3)
	b.want("net", crud.Net, -0.2)
	b.want("p", crud.P, 0.75) // tasks differ by -2, -1 and +1
	b.want("rag's accuracy", rag.Accuracy, 0.8)
	b.want("rag's tax", rag.Tax, 0)
	b.want("crud's calls", &crud.Cost.Calls, 7) // three chunks, and a Read and an answer for each question
	b.want("crud's store", crud.Cost.StoreUnits, 3)
	if calls := 5 * (crud.Cost.Calls + rag.Cost.Calls); calls != float64(b.calls.Load()) {
		t.Errorf("%v calls are reported, and %d were made", calls, b.calls.Load())
	}
	results := b.results()
	if crud.Questions != 10 || crud.Tasks != 5 || len(results) != 20 {
		t.Fatalf("%d questions of %d tasks, and %d results", crud.Questions, crud.Tasks, len(results))
	}
	for i, r := range results {
		if want := fmt.Sprintf("%s t%d q%d", s.Order[i/10], i%10/2, i%2); r.System+" "+r.TaskID+" "+r.QuestionID != want || *r.Correct == (r.Prediction == "the moon") {
			t.Errorf("line %d is %+v, want %s", i+1, r, want)
		}
	}
}

func TestTheCostIsThatOfThePolicysCalls(t *testing.T) {
	var prompts, completions atomic.Int64
	b := newBench(t, 2, simvllm.Options{Policy: func(c simvllm.Call) string {
		reply := player(c)
		prompts.Add(int64(len(c.PromptIDs)))
		completions.Add(int64(tokenizertest.New(t).Count(reply)) + 1) // and the end token
		return reply
	}}, "eval.systems=crud,rag")
	s := b.run()
	crud, rag := s.Systems["crud"].Cost, s.Systems["rag"].Cost
	b.want("prompt tokens", new(2*(crud.PromptTokens+rag.PromptTokens)), float64(prompts.Load()))
	b.want("completion tokens", new(2*(crud.CompletionTokens+rag.CompletionTokens)), float64(completions.Load()))
	if crud.Seconds <= 0 || crud.WallSeconds <= 0 {
		t.Errorf("no time is on record: %+v", crud)
	}
}

func TestAnAnswerIsScoredAgainstItsOwnQuestionOnly(t *testing.T) {
	b := newBench(t, 1, simvllm.Options{Policy: func(simvllm.Call) string { return "<answer>Lima0</answer>" }})
	crud := b.run().Systems["crud"]
	if b.want("accuracy", crud.Accuracy, 0.5); crud.Tax != nil {
		t.Error("there is a tax without rag")
	}
}

func TestRepeatsCategoriesAndDatasets(t *testing.T) {
	var tries atomic.Int32
	b := newBench(t, 3, wrongAbout(func(_ simvllm.Call, person string) bool {
		return person == "Ada7" || person == "Bo7" && tries.Add(1) > 1
	}), "eval.repeats=4")
	plain, own := b.Eval.Files[0], scripted.Task(7)
	own.Questions[0].Category, own.Questions[1].Category = "first", "second"
	b.tasks(own)
	b.Eval.Files = append(b.Eval.Files, plain)
	crud := b.run().Systems["crud"]
	b.want("the pooled accuracy", crud.Accuracy, 25.0/32)
	b.want("the average", crud.Average, (1.0/8+1)/2)
	b.want("a category", crud.Datasets["own"].Categories["second"].Accuracy, 0.25)
	for k, want := range map[int]float64{1: 0.125, 2: 0.25, 4: 0.5} {
		b.want(fmt.Sprint("pass@", k), new(crud.Datasets["own"].PassAt[k]), want)
	}
	if results := b.results(); crud.Questions != 8 || crud.Scored != 32 || results[0].TaskID != "1/t7" || results[31].TaskID != "2/t2" {
		t.Errorf("%d questions, %d scored, from %+v", crud.Questions, crud.Scored, results[0])
	}
}

func TestDocumentCountsAskTheSameQuestions(t *testing.T) {
	b := newBench(t, 1, simvllm.Options{}, "eval.systems=full-context", "eval.documents=2,5", "tasks.max_questions=1")
	var records []string
	for i := range 6 {
		records = append(records, fmt.Sprintf(`{"_id": "h%[1]d", "question": "Where does Ada%[1]d live?", "answer": "Lima%[1]d", "type": "bridge",
			"supporting_facts": [["P%[1]d", 0]], "context": [["P%[1]d", ["Ada%[1]d lives in Lima%[1]d."]]]}`, i))
	}
	b.Eval.Files = []string{b.write(t.TempDir(), "hotpot.json", "["+strings.Join(records, ",")+"]")}
	whole := b.run().Systems["full-context"]
	b.want("accuracy", whole.Accuracy, 1)
	small, large := whole.Datasets["hotpot@2"], whole.Datasets["hotpot@5"]
	if small.Questions != 6 || *large.Cost.StoreTokens < 2**small.Cost.StoreTokens {
		t.Errorf("%+v\n%+v", small, large)
	}
	if *whole.AccuracyInterval != *small.AccuracyInterval {
		t.Errorf("asking the same questions twice narrowed the interval from %v to %v", *small.AccuracyInterval, *whole.AccuracyInterval)
	}
}

func TestFailuresAreNotWrongAnswersAndAreTriedAgain(t *testing.T) {
	var fixed atomic.Bool
	b := newBench(t, 3, simvllm.Options{Fault: func(c simvllm.Call) simvllm.Fault {
		if !fixed.Load() && isCRUD(c) && (strings.Contains(c.Prompt, "Cy0 lives") || strings.Contains(c.Prompt, "# Question\nWhere does Bo1")) {
			return simvllm.Status400
		}
		return simvllm.NoFault
	}}, "eval.systems=crud,rag")
	crud := b.run().Systems["crud"]
	if b.want("accuracy", crud.Accuracy, 1); crud.Failed != 3 || crud.Scored != 3 || crud.Questions != 6 || crud.Paired != 3 {
		t.Errorf("%+v", crud.Scores)
	}
	if first := b.results()[0]; first.Correct != nil || first.EM != nil || !strings.Contains(first.Error, "400") || !strings.Contains(b.stderr.String(), "3 of 6 answers failed") {
		t.Errorf("%+v\n%s", first, &b.stderr)
	}
	fixed.Store(true)
	if s := b.run(); s.Systems["crud"].Scored != 6 || s.Reused != 9 || b.calls.Load() != 14 {
		t.Errorf("%d scored, %d reused, %d calls", s.Systems["crud"].Scored, s.Reused, b.calls.Load())
	}
}

func TestFailuresInARowStopTheRunButNotForGood(t *testing.T) {
	b := newBench(t, 4, simvllm.Options{Fault: func(c simvllm.Call) simvllm.Fault {
		if isStep(c) && !strings.Contains(c.Prompt, "Ada3") && !strings.Contains(c.Prompt, "Bo3") {
			return simvllm.Status400
		}
		return simvllm.NoFault
	}}, "rollout.max_failures=2", "policy.concurrency=1")
	if _, err := b.try(t.Context()); err == nil || !strings.Contains(err.Error(), "2 tasks in a row") {
		t.Fatal(err)
	}
	if crud := b.run().Systems["crud"]; crud.Scored != 2 || crud.Failed != 6 {
		t.Errorf("%+v", crud.Scores)
	}
}

func TestAnInputThatDoesNotFitIsSaidSo(t *testing.T) {
	b := newBench(t, 1, simvllm.Options{MaxLen: 2048}, "eval.systems=full-context", "rollout.max_failures=1")
	long := scripted.Task(1)
	long.Documents[2].Text = strings.Repeat("So on and so forth. ", 600)
	b.tasks(long, scripted.Task(0))
	if r := b.run().Systems["full-context"]; r.TooLong != 2 || r.Scored != 2 || !strings.Contains(b.stderr.String(), "longer context") {
		t.Errorf("%+v\n%s", r.Scores, &b.stderr)
	}
}

func TestNothingWaitsForASlowTask(t *testing.T) {
	var others atomic.Int32
	rest := make(chan struct{})
	b := newBench(t, 8, simvllm.Options{Policy: func(c simvllm.Call) string {
		reply := player(c)
		if isCRUD(c) && strings.Contains(c.Prompt, "Ada0 lives") {
			select {
			case <-rest:
			case <-time.After(time.Minute):
				t.Error("the other answers waited for the first task")
			}
		} else if strings.HasPrefix(reply, "<answer>") && others.Add(1) == 30 {
			close(rest)
		}
		return reply
	}}, "eval.systems=crud,rag", "policy.concurrency=3")
	if b.run(); b.sim.PeakInFlight() > 3 {
		t.Errorf("%d requests were in flight", b.sim.PeakInFlight())
	}
}

func TestOneConversationFillsTheServer(t *testing.T) {
	var waiting atomic.Int32
	full := make(chan struct{})
	b := newBench(t, 1, simvllm.Options{Policy: func(c simvllm.Call) string {
		if waiting.Add(1) == 6 {
			close(full)
		}
		select {
		case <-full:
		case <-time.After(time.Minute):
			t.Error("the questions were not asked side by side")
		}
		return player(c)
	}}, "eval.systems=rag", "policy.concurrency=6")
	talk := scripted.Task(0)
	for i := range 10 {
		talk.Questions = append(talk.Questions, task.Question{ID: fmt.Sprint("more", i), Text: "Where does Cy0 live?", Answers: []string{"Pune0"}})
	}
	b.tasks(talk)
	b.want("accuracy", b.run().Systems["rag"].Accuracy, 1)
}

func TestAFixedAnswererAnswersFromThePolicysMemory(t *testing.T) {
	b := newBench(t, 2, wrongAbout(func(simvllm.Call, string) bool { return true }))
	b.want("the policy's own accuracy", b.run().Systems["crud"].Accuracy, 0)
	_, b.Systems.Answerer.URL = b.serve(simvllm.Options{Policy: func(c simvllm.Call) string {
		if !isStep(c) {
			return "ok"
		}
		return player(c)
	}})
	b.Systems.Answerer.Tokenizer = b.Policy.Tokenizer
	b.want("the answerer's", b.run().Systems["crud"].Accuracy, 1)
}

func TestTextStaysTextInEveryTable(t *testing.T) {
	const formula = `=HYPERLINK("x","y")`
	b := newBench(t, 1, simvllm.Options{Policy: func(simvllm.Call) string { return "<answer>" + formula + "</answer>" }})
	odd := scripted.Task(0)
	odd.ID, odd.Questions[0].Category = "@t", "-a|b\n<img>\x1b[2J"
	b.tasks(odd)
	s := b.run()
	for file, want := range map[string][]string{"results.csv": {"'" + formula, "'@t"}, "summary.csv": {"'-a|b\n<img> [2J"}} {
		lines, err := csv.NewReader(strings.NewReader(b.read(file))).ReadAll()
		for _, cell := range want {
			if err != nil || !slices.Contains(slices.Concat(lines...), cell) {
				t.Errorf("%s lacks the cell %q: %v", file, cell, err)
			}
		}
	}
	terminal := s.Text("")
	if strings.Contains(terminal, "\x1b") || !strings.Contains(b.read("summary.md"), `| -a\|b; &lt;img> [2J |`) {
		t.Errorf("%q\n%s", terminal, b.read("summary.md"))
	}
	if b.results()[0].Prediction != formula {
		t.Error("the JSON is escaped too")
	}
}

func TestNoSecretIsWritten(t *testing.T) {
	b := newBench(t, 1, simvllm.Options{}, "systems.http.url=user:sesame@localhost", "systems.reranker.url=localhost?key=sesame")
	if b.run(); strings.Contains(b.read("config.yaml")+b.read("summary.json"), "sesame") {
		t.Error("a key in an address reached the folder")
	}
}
