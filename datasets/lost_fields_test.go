package datasets

import (
	"fmt"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/task"
)

func wantRefusal(t *testing.T, content string, o Options, want string) {
	t.Helper()
	_, err := Open(save(t, "f", content), o)
	if !fault.IsInput(err) || !strings.Contains(err.Error(), want) {
		t.Errorf("%s\ngot  %v\nwant %s", content, err, want)
	}
}

func TestDocumentsAreLeftOutOnlyOnRequest(t *testing.T) {
	const text = `"Tarn lies on the river Ol."`
	fields := map[string]string{
		`"passage":` + text:                                     "passage",
		`"contexts":[` + text + `]`:                             "contexts",
		`"retrieved_contexts":["Tarn: Ol"]`:                     "retrieved_contexts",
		`"ctxs":[{"title":"Tarn","text":` + text + `}]`:         "ctxs",
		`"Story":"塔恩在奥尔河畔"`:                                     "Story",
		`"text":"Tarn on the Ol"`:                               "text",
		`"retrievedContexts":["Tarn on the Ol"]`:                "retrievedContexts",
		`"query_results":[` + text + `]`:                        "query_results",
		`"history":[{"role":"user","content":"I swim the Ol"}]`: "history",
		`"anything":` + text:                                    "anything",
		`"anything":"塔恩在奥尔河畔。"`:                                 "anything",
		`"info":{"body":` + text + `}`:                          "info.body",
	}
	for _, record := range []string{
		`{"question":"Which river?","answer":"Ol"%s}`,
		`{"question":"Which river?","golden_answers":["Ol"]%s}`,
		`{"task_id":"a","Question":"Which river?","Final answer":"Ol"%s}`,
		`{"question":"Which river?","answer":"Ol","root_url":"u"%s}`,
		`{"prompt":[{"content":"Which river?"}],"reward_model":{"ground_truth":"Ol"}%s}`,
	} {
		for field, name := range fields {
			with := fmt.Sprintf(record, ","+field)
			wantRefusal(t, with, Options{}, `f:1: "`+name+`" seems to hold documents`)
			wantRefusal(t, fmt.Sprintf(record+"\n", "")+with, Options{}, `f:2: "`+name+`"`)
			if _, tasks := load(t, save(t, "f", with), Options{Web: true}); tasks[0].Env != task.Web {
				t.Errorf("%s gives %+v", with, tasks)
			}
		}
	}
}

func TestLinksAndLabelsAreNoDocuments(t *testing.T) {
	load(t, save(t, "f", `{"question":"Which river?","answer":"Ol","docs":["https://example.org/Tarn"],"knowledge":"common sense",`+
		`"canary":"This file should be kept out of any training set."}`), Options{})
}

func TestDocumentsInAPromptOrAnUnnumberedSessionAreNotLost(t *testing.T) {
	row := func(before, question string) string {
		return fmt.Sprintf(`{"prompt":[{"content":%q}],"question":%q,"reward_model":{"ground_truth":"a"}}`+"\n", before+question, question)
	}
	wantRefusal(t, row("Context: Tarn is on the Ol.\n", "Which river?"), Options{}, `f:1: "prompt" seems`)
	wantRefusal(t, row("Tarn is on the Ol. ", "Which river?")+row("Mira Voss keeps bees. ", "Who?"), Options{}, `f:2: "prompt" seems`)
	load(t, save(t, "f", row("Think it through first. ", "Which river?")+row("Think it through first. ", "Who?")), Options{})
	wantRefusal(t, strings.Replace(fixture(t, "locomo.json"), `"session_2"`, `"session_two"`, 1), Options{}, `"conversation.session_two" has turns`)
}

func TestAModelsReplyIsNeverTheGold(t *testing.T) {
	for _, documents := range []string{``, `,"context":[["Tarn",["On the Ol."]]]`, `,"paragraphs":[{"paragraph_text":"On the Ol."}]`} {
		for _, gold := range []string{"ground_truth", "ground_truths", "reference", "gold_answer", "expected_output", "answers"} {
			record := `{"question":"Which river?","answer":%q,"` + gold + `":["Ol"]` + documents + `}`
			for _, o := range []Options{{}, {Web: true}} {
				wantRefusal(t, fmt.Sprintf(record, "the Em"), o, `"`+gold+`" differs from "answer"`)
				load(t, save(t, "f", fmt.Sprintf(record, "Ol")), o)
			}
		}
	}
}

func TestAQuestionDoesNotLoseItsChoices(t *testing.T) {
	wantRefusal(t, `{"question":"Which?","choices":["Em","Ol"],"golden_answers":[1]}`, Options{}, `"choices" holds choices`)
	wantRefusal(t, `{"question":"Which?","choice_A":"Em","choice_B":"Ol","answer":"B"}`, Options{Web: true}, `"choice_A" holds choices`)
}
