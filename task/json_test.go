package task

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/memroll/memroll/internal/testkit/testenv"
)

func TestStoredKeysAreSpeltOut(t *testing.T) { testenv.WantJSONKeys(t, stored{}) }

func TestATaskIsWrittenAsInATaskFileAndReadBack(t *testing.T) {
	asked := []Question{{ID: "q", Text: "<Who>?", Answers: []string{"Ada"}}}
	const questions = `"questions":[{"id":"q","text":"<Who>?","answers":["Ada"]}]}`
	const own = `"ID":7,"documents":[{"time":"soon"}],"seed":9007199254740993,"web":"<no>"}`
	for want, task := range map[string]Task{
		`"dataset":"d","documents":[{"id":"d1","text":"x"}],` + questions: {Dataset: "d", Documents: []Document{{ID: "d1", Text: "x"}}, Questions: asked},
		`"web":true,"documents":null,` + questions:                        {Env: Web, Questions: asked},
		`"env":"maze"}`:       {Env: "maze", Fields: []byte("{}")},
		`"env":"maze",` + own: {Env: "maze", Fields: []byte("{" + own)},
	} {
		task.ID = "t"
		line, err := task.Line(2)
		if err != nil || string(line) != `{"format":2,"id":"t",`+want+"\n" {
			t.Errorf("wrote %s (%v), want %s", line, err, want)
		}
		var read Task
		if err := json.Unmarshal(line, &read); err != nil || !reflect.DeepEqual(read, task) {
			t.Errorf("read %+v (%v) from %s", read, err, line)
		}
	}
}
