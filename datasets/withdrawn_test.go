package datasets

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/memroll/memroll/task"
)

func TestFormat3(t *testing.T) {
	file := fixture(t, "tasks_v3.jsonl")
	s, tasks := load(t, "testdata/tasks_v3.jsonl", Options{})
	want := []task.Withdrawal{{Values: []string{"Lima", "Ciudad de los Reyes"}, Request: "d2", Questions: []string{"q1"}}}
	if !reflect.DeepEqual(tasks[0].Withdrawn, want) || len(s.Notes()) > 0 || written(t, tasks) != file {
		t.Errorf("got %+v and the notes %q, written as %s", tasks, s.Notes(), written(t, tasks))
	}
	var sent task.Task
	line, _ := json.Marshal(tasks[0])
	if err := json.Unmarshal(line, &sent); err != nil || !reflect.DeepEqual(sent.Withdrawn, want) {
		t.Errorf("%s came back as %+v, %v", line, sent, err)
	}

	tasks[0].Withdrawn = nil
	plain := save(t, "plain", written(t, tasks))
	other, _ := load(t, plain, Options{})
	if !strings.HasPrefix(written(t, tasks), `{"format":1,`) || other.Fingerprint() == s.Fingerprint() {
		t.Errorf("without its label, the task is %s, of fingerprint %s", written(t, tasks), other.Fingerprint())
	}
	if !slices.Equal(allPrompts(t, plain), allPrompts(t, "testdata/tasks_v3.jsonl")) {
		t.Error("the prompts depend on the label")
	}
}

func TestALabelThatWouldMeasureWronglyIsRefused(t *testing.T) {
	file := fixture(t, "tasks_v3.jsonl")
	const values = `["Lima","Ciudad de los Reyes"]`
	for _, c := range [][3]string{
		{`"values":`, `"value":`, `"withdrawn[0]" has no values`},
		{values, `["Lima"," ?"]`, `the value " ?", with no word`},
		{values, `"` + strings.Repeat("Lima ", 41) + `"`, "more than 200 characters"},
		{values, `"Lim"`, `"Lim" is in no document`},
		{`"request":"d2",`, ``, `"withdrawn[0].request" is missing`},
		{`"request":"d2"`, `"request":"d9"`, `the request "d9", which is not`},
		{`["q1"]`, `["q9"]`, `the question "q9", which is not`},
		{"Oslo", "LIMA", `comes again in document "d3", after its request "d2"`},
		{"Where does Ada live?", "Is Ada in Lima?", `question "q1" gives away`},
		{`["bees"]`, `["Lima bees"]`, `question "q2" has the withdrawn value "Lima" in its answer`},
		{`"withdrawn":[`, `"withdrawn":[{"values":"in Lima","request":"d2"},`, `"in Lima" has the withdrawn value "Lima" in it`},
	} {
		wantRefusal(t, strings.Replace(file, c[0], c[1], 1), Options{}, c[2])
	}
}
