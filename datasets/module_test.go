package datasets

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/memroll/memroll/task"
)

func TestAClassGetsItsLineAsItWasWritten(t *testing.T) {
	const line = `{"z":{"b":[1.0,1e-7],"a":null},"id":123456789012345678901234567890,"ID":"é","format":"csv","env":7,"dataset":[],"web":"no",` +
		`"documents":3,"questions":{},"question":"a","answer":"b","line":0}`
	for name, content := range map[string]string{
		"lines":   line + "\n",
		"array":   "\ufeff[\r\n" + strings.ReplaceAll(line, ",", ",\r\n  ") + "]",
		"gzipped": gzipped(line),
		"NaN":     strings.Replace(line, "null", "NaN", 1),
	} {
		_, tasks := load(t, save(t, "f", content), Options{Module: true})
		got, err := tasks[0].AsWritten()
		if err != nil || string(got) != line || tasks[0].ID != "123456789012345678901234567890" {
			t.Errorf("%s: task %s is %s: %v", name, tasks[0].ID, got, err)
		}
		var stored task.Task
		text, _ := json.Marshal(tasks[0])
		if err := json.Unmarshal(text, &stored); err != nil || !reflect.DeepEqual(stored, tasks[0]) {
			t.Errorf("%s is read back as %+v: %v", text, stored, err)
		}
	}
}

func TestAClassGetsParquetsFloatsAsFloats(t *testing.T) {
	file := parquetOf(t, `[{"id": 1, "rate": 2}]`, arrow.Field{Name: "id", Type: arrow.PrimitiveTypes.Int64}, arrow.Field{Name: "rate", Type: arrow.PrimitiveTypes.Float64})
	if _, tasks := load(t, file, Options{Module: true}); string(tasks[0].Fields) != `{"id":1,"rate":2.0}` {
		t.Errorf("%s", tasks[0].Fields)
	}
}

func TestAClasssTasksNeedDistinctIDsAndTheSetting(t *testing.T) {
	wantRefusal(t, `{"seed": 1}`, Options{Module: true}, `"id" is missing`)
	wantRefusal(t, `{"id": " "}`, Options{Module: true}, `"id" is blank`)
	wantRefusal(t, `{"id": 1}`+"\n"+`{"id": "1"}`, Options{Module: true}, `duplicate id "1"`)
	for _, line := range []string{`{"id": 1}`, `{"id": 1, "seed": 2}`, `{"id": 1, "format": "csv"}`, `{"id": 1, "documents": 3}`} {
		wantRefusal(t, line, Options{}, "--set env.module=FILE.py:CLASS")
	}
}
