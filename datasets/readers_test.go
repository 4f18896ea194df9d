package datasets

import (
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/testkit/testenv"
	"github.com/memroll/memroll/task"
)

// evidence returns q's supporting documents as "title: text", sorted.
func evidence(t task.Task, q task.Question) (texts []string) {
	for _, d := range t.Documents {
		if slices.Contains(q.Evidence, d.ID) {
			texts = append(texts, d.Title+": "+d.Text)
		}
	}
	slices.Sort(texts)
	return texts
}

func TestBenchmarkReaders(t *testing.T) {
	for _, c := range []struct {
		file, dataset string
		documents     int
		question      task.Question
		evidence      []string
	}{
		{
			"hotpot.json", "hotpotqa", 5,
			task.Question{ID: "h1", Text: "Which river passes the town where Ada Quill was born?", Answers: []string{"the Wend"}, Category: "bridge"},
			[]string{"Ada Quill: Ada Quill was born in Salt & Marsh. She draws maps.", "Salt & Marsh: It is a town. The Wend passes it."},
		},
		{
			"2wiki.jsonl", "2wiki", 2,
			task.Question{ID: "w1", Text: "Is Tide older than Ebb?", Answers: []string{"yes"}, Category: "comparison"},
			[]string{"Ebb: Ebb came out in 1960.", "Tide: Tide is a film. It came out in 1950."},
		},
		{
			"musique.jsonl", "musique", 2,
			task.Question{ID: "3hop1__1_2_3", Text: "Where is the Wend's source?", Answers: []string{"High Fell", "the Fell"}, Category: "3hop"},
			[]string{"Wend: It rises on High Fell."},
		},
	} {
		s, tasks := load(t, "testdata/"+c.file, Options{MinQuestions: 2})
		tk := tasks[0]
		q := tk.Questions[slices.IndexFunc(tk.Questions, func(q task.Question) bool { return q.ID == c.question.ID })]
		if got := evidence(tk, q); !slices.Equal(got, c.evidence) {
			t.Errorf("%s: the evidence is %q", c.file, got)
		}
		if q.Evidence = nil; !reflect.DeepEqual(q, c.question) || tk.Dataset != c.dataset || len(tk.Documents) != c.documents || !s.Built() {
			t.Errorf("%s: got %+v", c.file, tk)
		}
		wantNote(t, s, "not 200, as there are no more distinct paragraphs")
	}
}

func TestHotpotLayoutsAgree(t *testing.T) {
	_, want := load(t, "testdata/hotpot.json", Options{})
	if _, got := load(t, "testdata/hotpot.parquet", Options{}); !reflect.DeepEqual(got, want) {
		t.Errorf("Hugging Face's Parquet gives %+v, want %+v", got, want)
	}
	const rest = `{"question":"Q?","answer":7,`
	_, want = load(t, save(t, "f", rest+`"context":[["T",["A."," B."]]],"supporting_facts":[["T",0]]}`), Options{})
	for _, layout := range []string{
		`"context":{"title":["T"],"sentences":[["A."," B."]]},"supporting_facts":{"title":["T"],"sent_id":[0]}}`,
		`"context":[{"title":"T","content":["A.","B."]}],"supporting_facts":[{"title":"T","sent_id":0}]}`,
		`"context":[["T",["A."," B."]]],"supporting_facts":[[" t\u00a0",0]]}`,
		`"context":"[[\"T\",[\"A. B.\"]]]","supporting_facts":"[[\"T\",0]]"}`,
	} {
		if _, got := load(t, save(t, "f", rest+layout), Options{}); !reflect.DeepEqual(got, want) {
			t.Errorf("%s gives %+v, want %+v", layout, got, want)
		}
	}
}

func TestAtomMemAndMemAgent(t *testing.T) {
	documents := []task.Document{
		{ID: "d1", Title: "Ada", Text: "Ada lives in Lima.\n\nDocument 7:\nis quoted."},
		{ID: "d2", Title: "Ben", Text: "Ben plays the cello."},
	}
	home := task.Question{ID: "q1", Text: "Where does Ada live?", Answers: []string{"Lima"}}
	plays := func(id string) task.Question {
		return task.Question{ID: id, Text: "What does Ben play?", Answers: []string{"cello", "violoncello"}}
	}
	for file, want := range map[string][][]task.Question{
		"atommem.parquet":  {{home, plays("q2")}, {plays("q1")}},
		"memagent.parquet": {{plays("q1")}},
	} {
		_, tasks := load(t, "testdata/"+file, Options{})
		var got [][]task.Question
		for _, tk := range tasks {
			got = append(got, tk.Questions)
			if !reflect.DeepEqual(tk.Documents, documents) || tk.Dataset != "hotpotqa" {
				t.Errorf("%s: got %+v", file, tk)
			}
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v", file, got)
		}
	}
}

// Taken as one text, such a list would be a gold that no right answer matches,
// and "[]" one that any answer with no words does.
func TestAListOfAnswersPrintedIntoAStringIsAList(t *testing.T) {
	const verl = `{"context":"x","prompt":[{"content":"Q?"}],"reward_model":{"ground_truth":%q}}`
	wantAnswers := func(record, printed string, want ...string) {
		t.Helper()
		if _, tasks := load(t, save(t, "f", fmt.Sprintf(record, printed)), Options{}); !slices.Equal(tasks[0].Questions[0].Answers, want) {
			t.Errorf("%s in %s: got %q, want %q", printed, record, tasks[0].Questions[0].Answers, want)
		}
	}
	for _, record := range []string{
		`{"id":"t","documents":[{"id":"d","text":"x"}],"questions":[{"id":"q","text":"Q?","answers":%q}]}`,
		`{"question":"Q?","answer":%q,"context":[["T",["x"]]]}`, `{"question":"Q?","golden_answers":%q}`, verl,
	} {
		wantAnswers(record, `["a\/b", "\ud83d\ude42"]`, "a/b", "🙂")
		wantAnswers(record, `['a, b', "it's"]`, "a, b", "it's")
		wantAnswers(record, `[1, 2]`, "[1, 2]")
		wantAnswers(record, `[untitled]`, "[untitled]")
	}
	wantAnswers(verl, `[["a", "b"]]`, "a", "b")
	wantAnswers(`{"question":"Q?","answer":"a","answer_aliases":%q,"paragraphs":[{"paragraph_text":"x"}]}`, "[]", "a")
	wantAnswers(`{"question":"Q?","answer":"a","aug_answer":%q}`, "[]", "a")
}

func TestUnusableRecordsAreSkippedOnRecord(t *testing.T) {
	for want, edit := range map[string][2]string{
		"whose answer is blank (":                    {`"1987", "type"`, `"", "type"`},
		"whose evidence is not among its paragraphs": {`["Oak's Loaves", 0]`, `["Elsewhere", 0]`},
		"that repeats an earlier one":                {"When did Ben Oak's bakery open?", "Which river passes  the town where Ada Quill was born?"},
	} {
		s, tasks := load(t, save(t, "f", strings.Replace(fixture(t, "hotpot.json"), edit[0], edit[1], 1)), Options{})
		wantNote(t, s, "skipped a question "+want)
		if len(tasks) != 1 || len(tasks[0].Questions) != 1 || tasks[0].Questions[0].ID != "h1" {
			t.Errorf("%s: got %+v", want, tasks)
		}
	}
}

func TestWithNoLabelsEveryParagraphMayBeEvidence(t *testing.T) {
	unlabelled := strings.ReplaceAll(fixture(t, "hotpot.json"), "supporting_facts", "other")
	s, tasks := load(t, save(t, "f", unlabelled), Options{Documents: 1, MaxQuestions: 1})
	wantNote(t, s, "no evidence labels (2 times")
	if len(tasks[0].Documents) != 3 || tasks[0].Questions[0].Evidence != nil {
		t.Errorf("got %+v", tasks[0])
	}
}

func TestRealSamples(t *testing.T) {
	for file, want := range map[string]int{
		"hotpotqa/hotpot_dev_distractor_sample.json": 375,
		"hotpotqa/hotpot_train_sample.json":          75,
		"hotpotqa/hotpot_dev_hf_layout.json":         75,
		"2wiki/2wiki_dev_sample.json":                375,
		"musique/musique_ans_dev_sample.jsonl":       89,
		"musique/musique_ans_train_sample.jsonl":     75,
	} {
		s, tasks := load(t, testenv.Data(t, file), Options{Seed: 1, Documents: 40})
		questions := 0
		for _, tk := range tasks {
			if len(tk.Documents) != 40 || !strings.HasPrefix(file, tk.Dataset+"/") {
				t.Fatalf("%s: %s has %d documents", file, tk.ID, len(tk.Documents))
			}
			for _, q := range tk.Questions {
				questions++
				support, gold := strings.Join(evidence(tk, q), "\n"), q.Answers[0]
				// Only HotpotQA's answers are always spans of their evidence.
				if len(q.Evidence) < 2 || tk.Dataset == "hotpotqa" && gold != "yes" && gold != "no" && !strings.Contains(support, gold) {
					t.Errorf("%s: question %s: %q is not supported by %q", file, q.ID, gold, support)
				}
			}
		}
		if questions != want || len(s.Notes()) > 0 {
			t.Errorf("%s: %d questions, want %d; notes %q", file, questions, want, s.Notes())
		}
	}
}

func TestRealQuestionsKeepTheirOwnAnswers(t *testing.T) {
	path := testenv.Data(t, "2wiki/2wiki_dev_sample.json")
	b, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var records []struct{ Question, Answer string }
	if err := json.Unmarshal(b, &records); err != nil {
		t.Fatal(err)
	}
	want, got := map[string]string{}, map[string]string{}
	for _, r := range records {
		want[strings.TrimSpace(r.Question)] = strings.TrimSpace(r.Answer)
	}
	_, tasks := load(t, path, Options{Documents: 1})
	for _, tk := range tasks {
		for _, q := range tk.Questions {
			got[q.Text] = strings.Join(q.Answers, "|")
		}
	}
	if !reflect.DeepEqual(got, want) {
		t.Error("the tasks' questions and answers are not the file's")
	}
}
