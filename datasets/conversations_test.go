package datasets

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/testkit/testenv"
	"github.com/memroll/memroll/task"
)

const personaMemQuestions = "personamem/questions_32k.csv"

// wantTasks also checks that the tasks survive a task file.
func wantTasks(t *testing.T, path string, want ...task.Task) *Set {
	t.Helper()
	s, got := load(t, path, Options{MinQuestions: 1, MaxQuestions: 1, Documents: 1})
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got\n%swant\n%s", written(t, got), written(t, want))
	}
	again, _ := load(t, save(t, "f", written(t, got)), Options{})
	if again.Fingerprint() != s.Fingerprint() || s.Built() || !s.Conversations() || again.Conversations() {
		t.Error("the fingerprint or the kind of set is wrong")
	}
	return s
}

func in2023(month time.Month, day, hour, minute int) time.Time {
	return time.Date(2023, month, day, hour, minute, 0, 0, time.UTC)
}

func TestLocomo(t *testing.T) {
	s := wantTasks(t, "testdata/locomo.json", task.Task{
		ID: "conv-1", Dataset: "locomo",
		Documents: []task.Document{
			{ID: "D2:1", Text: "I moved last year.", Time: in2023(5, 8, 13, 56), Speaker: "Ada", Session: "2"},
			{ID: "D2:2", Text: "Your maps are good.", Time: in2023(5, 8, 13, 56), Speaker: "Ben", Session: "2"},
			{ID: "D10:1", Text: "I made this. [shares an image: a photo of a pot]", Time: in2023(6, 1, 0, 5), Speaker: "Ada", Session: "10"},
		},
		Questions: []task.Question{
			{ID: "conv-1-q1", Text: "When did Ada move?", Answers: []string{"2022"}, Evidence: []string{"D2:1"}, Category: "temporal"},
			{ID: "conv-1-q2", Text: "What does Ada make?", Answers: []string{"maps, pots"}, Evidence: []string{"D2:2", "D10:1"}, Category: "multi-hop"},
			{ID: "conv-1-q3", Text: "What does Ben make?", Evidence: []string{"D10:1"}, Category: "adversarial", Unanswerable: true},
			{ID: "conv-1-q4", Text: "Did Ben move?", Category: "adversarial", Unanswerable: true},
			{ID: "conv-1-q5", Text: "Would Zoë like Lima?", Answers: []string{"Likely; she likes the sea"}, Category: "open-domain"},
		},
	})
	wantNote(t, s, `corrected a misspelt evidence label (2 times, first at "D2:01" in question "conv-1-q1")`)
	wantNote(t, s, `dropped evidence that names no turn (2 times, first at "D9:9" in question "conv-1-q2")`)
}

func TestLongMemEval(t *testing.T) {
	const asked = " (Asked on Tuesday, 30 May 2023, 23:40.)"
	first := task.Document{ID: "d1", Text: "I have two cats.", Time: in2023(5, 20, 18, 30), Speaker: "user", Session: "1"}
	wantTasks(t, "testdata/longmemeval.json", task.Task{
		ID: "a1", Dataset: "longmemeval",
		Documents: []task.Document{
			first,
			{ID: "d2", Text: "Any news?", Time: in2023(5, 22, 9, 0), Speaker: "assistant", Session: "2"},
			{ID: "d3", Text: "Zoë is my third cat.", Time: in2023(5, 22, 9, 0), Speaker: "user", Session: "2"},
		},
		Questions: []task.Question{
			{ID: "a1", Text: "How many cats do I have?" + asked, Answers: []string{"3"}, Evidence: []string{"d1", "d3"}, Category: "knowledge-update"},
		},
	}, task.Task{
		ID: "b2_abs", Dataset: "longmemeval", Documents: []task.Document{first},
		Questions: []task.Question{
			{ID: "b2_abs", Text: "What is my dog called?" + asked, Answers: []string{"Only cats came up."}, Category: "single-session-user", Unanswerable: true},
		},
	})
}

func TestPersonaMemShowsNothingPastAQuestionsIndex(t *testing.T) {
	const choose = "\n\nWhich of these replies suits this user best? Answer with its letter alone, in parentheses.\n"
	turns := []task.Document{
		{ID: "d1", Text: "Persona: Ada", Speaker: "system", Session: "1"},
		{ID: "d2", Text: "I like coffee.", Speaker: "user", Session: "1"},
		{ID: "d3", Text: "Noted.", Speaker: "assistant", Session: "1"},
		{ID: "d4", Text: "Persona: Ada", Speaker: "system", Session: "2"},
		{ID: "d5", Text: "Now I prefer tea.", Speaker: "user", Session: "2"},
	}
	wantTasks(t, "testdata/"+personaMemQuestions, task.Task{
		ID: "c1-4", Dataset: "personamem", Documents: turns[:3],
		Questions: []task.Question{{ID: "p2", Text: "Any ideas?" + choose + "(a) Coffee\n(b) Tea", Answers: []string{"(a)"}, Category: "suggest_new_ideas"}},
	}, task.Task{
		ID: "c1-6", Dataset: "personamem", Documents: turns,
		Questions: []task.Question{
			{
				ID: "p1", Answers: []string{"(b)"}, Category: "recall_user_shared_facts",
				Text: "What should I drink?\nBe brief." + choose + "(a) Coffee, black\n(b) You'd say \"tea\"\n(c) Zoë's\u00a0juice\n(d) Milk\\water",
			},
			{ID: "p3", Text: "And tonight?" + choose + "(a) Coffee\n(b) Tea", Answers: []string{"(b)"}, Category: "suggest_new_ideas"},
		},
	})
}

// besideContexts saves content in a folder that has PersonaMem's contexts.
func besideContexts(t *testing.T, content string) string {
	t.Helper()
	path := save(t, "f", content)
	contexts := gzipped(fixture(t, "personamem/shared_contexts_32k.jsonl"))
	if err := os.WriteFile(filepath.Join(filepath.Dir(path), "shared_contexts.jsonl.gz"), []byte(contexts), 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestACSVAsSpreadsheetsSaveItGivesTheSameTasks(t *testing.T) {
	const plain = "question_id,user_question_or_message,correct_answer,all_options,shared_context_id,end_index_in_shared_context\n" +
		`p1,Which?,(b),"['(a) x', '(b) y']",c1,4` + "\n"
	want, _ := load(t, besideContexts(t, plain), Options{})
	for _, content := range []string{
		byteOrderMark + strings.ReplaceAll(plain, "\n", "\r\n\r\n"),
		"My export\n\n" + plain + ",,,,,\n",
		"sep=;\n" + strings.NewReplacer("', '", "', '", ",", ";").Replace(plain),
		strings.NewReplacer("', '", "', '", ",", "\t").Replace(plain),
		strings.NewReplacer("all_options", " All Options", ",4", ", 4.0", ",(b)", ",B", "(a) ", "", "(b) ", "").Replace(plain),
		gzipped(plain),
		`{"question_id":"p1","user_question_or_message":"Which?","correct_answer":"(b) y","all_options":["(a) x","(b) y"],` +
			`"shared_context_id":"c1","end_index_in_shared_context":4}`,
	} {
		if got, _ := load(t, besideContexts(t, content), Options{}); got.Fingerprint() != want.Fingerprint() {
			t.Errorf("%q gives other tasks", content)
		}
	}
}

func TestBadConversationsGetOneLineWithTheirPlace(t *testing.T) {
	loco, long, persona := fixture(t, "locomo.json"), fixture(t, "longmemeval.json"), fixture(t, personaMemQuestions)
	edit := func(s, old, new string) string { return strings.Replace(s, old, new, 1) }
	for _, c := range [][2]string{
		{`f:2: record 1: "qa[0].category" is 7`, edit(loco, `"category": 2`, `"category": 7`)},
		{`"qa[0].answer" is missing`, edit(loco, `"answer": 2022,`, "")},
		{`"conversation" is missing`, edit(loco, `"conversation"`, `"dialog"`)},
		{`"conversation.session_2_date_time" is "8/5/23"`, edit(loco, "1:56 pm on 8 May, 2023", "8/5/23")},
		{`duplicate document id "D2:1"`, edit(loco, `"dia_id": "D2:2"`, `"dia_id": "D2:1"`)},
		{`no record can be used: skipped a conversation that has no questions`, `{"sample_id":"c","qa":[],"conversation":{}}`},
		{`record 2: duplicate id "a1"`, edit(long, `"b2_abs"`, `"a1"`)},
		{`"haystack_dates" has 2 dates for 3 sessions`, edit(long, `"2023/05/21 (Sun) 09:00",`, "")},
		{`"haystack_dates[1]" is blank`, edit(long, "2023/05/21 (Sun) 09:00", "")},
		{`"question_date" is missing`, edit(long, "question_date", "date")},
		{`f:4: "correct_answer" is "(c)"; it should be an option from (a) to (b)`, edit(persona, "ideas?,(a)", "ideas?,(c)")},
		{`f:5: "all_options" is`, edit(persona, "'(b) Tea']", "(b) Tea]")},
		{`f:5: "all_options" has (c) where (b) should be`, edit(persona, "'(b) Tea'", "'(c) Tea'")},
		{`f:4: "end_index_in_shared_context" is "-1"`, edit(persona, "c1,4", "c1,-1")},
		{`f:4: "end_index_in_shared_context" is 8, but the context at`, edit(persona, "c1,4", "c1,8")},
		{`f:4: the context "c7" is not in`, edit(persona, "c1,4", "c7,4")},
		{`f:5: duplicate id "p2"`, edit(persona, "p3", "p2")},
		{`f:4: the row has 11 cells`, edit(persona, "Any ideas", "So, any ideas")},
		{`f:5: broken CSV`, persona[:len(persona)-12]},
		{`f:2: the text is not UTF-8`, edit(persona, "ë", "\xeb")},
		{`f:1: the column "question_id" comes twice`, edit(persona, "topic", "question_id")},
		{`f:1: this looks like PersonaMem's shared contexts`, fixture(t, "personamem/shared_contexts_32k.jsonl")},
	} {
		_, err := Open(besideContexts(t, c[1]), Options{Limit: 1})
		if !fault.IsInput(err) || !strings.Contains(err.Error(), c[0]) || strings.Contains(err.Error(), "\n") {
			t.Errorf("got  %v\nwant %s", err, c[0])
		}
	}
	if _, err := Open(save(t, "questions_1M.csv", persona), Options{}); !fault.IsInput(err) || !strings.Contains(err.Error(), "shared_contexts_1M.jsonl") {
		t.Errorf("without contexts: %v", err)
	}
}

func TestAConversationsQuestionsAreDealtOutEachOnce(t *testing.T) {
	_, whole := load(t, "testdata/locomo.json", Options{})
	deals := map[string]bool{}
	for seed := range int64(4) {
		s, tasks := load(t, "testdata/locomo.json", Options{Seed: seed, ConversationQuestions: 2})
		var dealt []task.Question
		for _, tk := range tasks {
			if dealt = append(dealt, tk.Questions...); len(tk.Questions) > 2 || !reflect.DeepEqual(tk.Documents, whole[0].Documents) {
				t.Errorf("got %+v", tk)
			}
		}
		slices.SortFunc(dealt, func(a, b task.Question) int { return strings.Compare(a.ID, b.ID) })
		if len(tasks) != 3 || !reflect.DeepEqual(dealt, whole[0].Questions) {
			t.Errorf("%d tasks hold %+v", len(tasks), dealt)
		}
		if _, first := load(t, "testdata/locomo.json", Options{Seed: seed, ConversationQuestions: 2, Limit: 2}); !reflect.DeepEqual(first, tasks[:2]) {
			t.Error("the limit changes the tasks")
		}
		if again, _ := load(t, save(t, "f", written(t, tasks)), Options{}); again.Fingerprint() != s.Fingerprint() {
			t.Error("the task file has another fingerprint")
		}
		deals[s.Fingerprint()] = true
	}
	if len(deals) == 1 {
		t.Error("the seed has no effect")
	}
}

// conversationSamples returns every real file of LoCoMo and LongMemEval.
func conversationSamples(t *testing.T) (files []string) {
	t.Helper()
	for _, folder := range []string{"locomo", "longmemeval"} {
		found, _ := filepath.Glob(filepath.Join(testenv.Data(t, folder), "*.json"))
		if len(found) == 0 {
			t.Fatalf("no samples in %s", folder)
		}
		files = append(files, found...)
	}
	return files
}

func TestRealConversationsLoadWithAllTheirQuestions(t *testing.T) {
	// Tasks, questions, unanswerable ones and turns, as counted in Python.
	want := map[string]string{
		"locomo10_part.json": "7 1484 339 4157", "longmemeval_s_sample.json": "4 4 1 1970",
		"longmemeval_s_cleaned_single.json": "1 1 0 550", "longmemeval_oracle_sample.json": "2 2 0 60",
	}
	for _, file := range conversationSamples(t) {
		s, tasks := load(t, file, Options{})
		var questions, unanswerable, turns int
		for _, tk := range tasks {
			questions, turns = questions+len(tk.Questions), turns+len(tk.Documents)
			for _, q := range tk.Questions {
				if q.Unanswerable {
					unanswerable++
				}
			}
			if tk.Documents[0].Time.IsZero() || !slices.IsSortedFunc(tk.Documents, func(a, b task.Document) int { return a.Time.Compare(b.Time) }) {
				t.Errorf("%s is not in order of time", tk.ID)
			}
		}
		if got := fmt.Sprint(len(tasks), questions, unanswerable, turns); got != want[filepath.Base(file)] {
			t.Errorf("%s: got %s", file, got)
		}
		if tasks[0].Dataset == locomo {
			wantNote(t, s, "corrected a misspelt evidence label (6 times")
			wantNote(t, s, "dropped evidence that names no turn (3 times")
		}
	}
}
