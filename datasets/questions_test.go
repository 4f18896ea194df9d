package datasets

import (
	"fmt"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/testkit/testenv"
	"github.com/memroll/memroll/task"
)

func TestQuestionFilesGiveWebTasks(t *testing.T) {
	const verl = `{"data_source":"nq","prompt":[{"role":"user","content":%q}],"reward_model":{"ground_truth":%s}}`
	for name, c := range map[string]struct{ file, want, notes string }{
		"GAIA": {`{"task_id":"a","Question":"Who?","Level":2,"Final answer":17,"file_name":"","Annotator Metadata":{}}
			{"task_id":"b","Question":"What?","Level":"1","Final answer":"x","file_name":"b.xlsx"}
			{"task_id":"c","Question":"Why?","Level":"1","Final answer":"x","file_name":"c.png"}
			{"task_id":"d","Question":"How?","Level":"1","Final answer":"?"}`,
			`gaia a "Who?" ["17"] level 2`, "has an attachment (2 times|is withheld"},
		"WebWalkerQA": {`[{"question":"谁？","answer":"艾达","root_url":"u","info":{"difficulty_level":"hard"}}]`, `webwalkerqa q1 "谁？" ["艾达"] hard`, ""},
		"FlashRAG":    {`{"id":0,"question":" Who? ","golden_answers":["a","","a","b"]}`, `flashrag 0 "Who?" ["a" "b"] `, ""},
		"ASearcher": {`{"qid":"x","question":"Who?","answer":["a"],"aug_answer":["b"],"source":"S"}
			{"qid":"y","question":"Who?","answer":"[\"a\", \"b\"]"}`, `asearcher x "Who?" ["a" "b"] s`, "repeats an earlier one"},
		"plain":                  {`{"question":"Who?","answer":"[1, 2]","level":"hard","references":["https://example.org/a"]}`, ` q1 "Who?" ["[1, 2]"] `, `"level"`},
		"FlashRAG's annotations": {`{"id":0,"question":"Who?","golden_answers":["a"],"metadata":{"context":["Ada drew the map."]}}`, `flashrag 0 "Who?" ["a"] `, `under "metadata"`},
		"verl":                   {fmt.Sprintf(verl, "Question: who?", `"a"`), `nq q1 "Question: who?" ["a"] `, ""},
		"verl, wrapped":          {fmt.Sprintf(verl, "Reply in <answer> tags. Question: who?\n", `{"target":["a"]}`), `nq q1 "who?" ["a"] `, "left out its instructions"},
	} {
		s, tasks := load(t, save(t, "f", c.file), Options{})
		q, notes := tasks[0].Questions[0], strings.Join(s.Notes(), "\n")
		if got := fmt.Sprintf("%s %s %q %q %s", tasks[0].Dataset, q.ID, q.Text, q.Answers, q.Category); got != c.want || len(tasks) != 1 || tasks[0].Env != task.Web || fmt.Sprint(s.Environments()) != "[web]" {
			t.Errorf("%s: %d tasks, the first %s", name, len(tasks), got)
		}
		for want := range strings.SplitSeq(c.notes, "|") {
			if !strings.Contains(notes, want) || want == "" && notes != "" {
				t.Errorf("%s: the notes are %q", name, notes)
			}
		}
	}
}

func TestRealQuestionFiles(t *testing.T) {
	for file, want := range map[string]int{
		"asearcher/test_hotpotqa_rand1000.parquet": 1000, "flashrag/nq_test.jsonl": 17, "webwalkerqa/test.json": 680,
		"verl/bamboogle_string_ground_truth.parquet": 125, "verl/popqa_list_ground_truth.parquet": 128, "hotpotqa/hotpot_train_sample.json": 75,
	} {
		s, tasks := load(t, testenv.Data(t, file), Options{Web: strings.HasPrefix(file, "hotpotqa/")})
		text := written(t, tasks)
		if again, _ := load(t, save(t, "f", text), Options{}); len(tasks) != want || again.Fingerprint() != s.Fingerprint() || strings.Contains(text, "<answer>") {
			t.Errorf("%s: %d tasks, notes %q", file, len(tasks), s.Notes())
		}
	}
}

func TestAWebTaskInATaskFile(t *testing.T) {
	clean := fixture(t, "tasks_v2.jsonl")
	_, tasks := load(t, save(t, "f", strings.Replace(clean, `"documents":[],`, "", 1)), Options{})
	if got := written(t, tasks); got != clean || tasks[0].View().Env != task.Web {
		t.Errorf("written again, it is\n%s", got)
	}
	for want, content := range map[string]string{
		`f:1: the task has no documents; if`: strings.Replace(clean, `"web":true,`, "", 1),
		`f:2: a "web" task has one question`: strings.Replace(clean, `"t1",`, `"t1","web":true,`, 1),
		`f: web tasks are made from`:         fixture(t, "tasks_v1.jsonl"),
	} {
		if _, err := Open(save(t, "f", content), Options{Web: true}); !fault.IsInput(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("got  %v\nwant %s", err, want)
		}
	}
}

func TestACorpusHasEachPassageOnce(t *testing.T) {
	for _, name := range []string{"2wiki.jsonl", "musique.jsonl", "tasks_v1.jsonl"} {
		once, err := ReadCorpus("testdata/" + name)
		if twice, _ := ReadCorpus(save(t, "f", strings.Repeat(fixture(t, name), 2))); err != nil || len(once) < 2 || len(twice) != len(once) {
			t.Errorf("%s: %v, %d and %d", name, err, len(once), len(twice))
		}
	}
	if _, err := ReadCorpus(save(t, "f", `{"question":"Who?","answer":"a"}`)); !fault.IsInput(err) || !strings.Contains(err.Error(), "f:1: ") {
		t.Error(err)
	}
}
