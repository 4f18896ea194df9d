package tasklist_test

import (
	"path/filepath"
	"testing"

	"github.com/memroll/memroll/internal/data/tasklist"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/testkit/testenv"
)

func TestAClasssTasksOverlapIfTheyAgreeInAllButTheNameOfASeed(t *testing.T) {
	lines := func(text string) *tasklist.List {
		file := filepath.Join(testenv.Folder(t, map[string]string{"f": text}), "f")
		list, err := tasklist.OpenModule(tasklist.Settings{Files: []string{file}}, 0)
		testenv.Must(t, err)
		t.Cleanup(func() { list.Close() })
		return list
	}
	training := lines(`{"id": 1} {"id": 2, "seed": 7} {"id": 3, "level": "easy", "size": 4}`)
	for heldOut, overlaps := range map[string]bool{
		`{"id": "1"}`:                           true,
		`{"id": 9}`:                             false,
		`{"id": 9, "seed": 7}`:                  true,
		`{"id": 2, "seed": 8}`:                  false,
		`{"id": 2, "seed": 7, "size": 9}`:       false,
		`{"size": 4, "level": "easy", "id": 3}`: true,
		`{"id": 9, "level": "easy", "size": 4}`: false,
	} {
		if err := tasklist.Disjoint(training, lines(heldOut)); fault.IsInput(err) != overlaps {
			t.Errorf("%s: %v", heldOut, err)
		}
	}
}
