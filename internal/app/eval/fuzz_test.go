package eval

import (
	"cmp"
	"encoding/json"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/platform/fault"
)

func seedFrom(f *testing.F, name string) {
	content, err := os.ReadFile(filepath.Join("testdata/format1", name))
	if err != nil {
		f.Fatal(err)
	}
	f.Add(content)
}

func folderWith(t *testing.T, content []byte, names ...string) string {
	dir := t.TempDir()
	for _, name := range names {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o666); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// FuzzJournal checks that, whatever a journal held, what is added to it is
// there when it is opened again, and so is all that was there before.
func FuzzJournal(f *testing.F) {
	seedFrom(f, "answers/68c32bb83eaa41fa.jsonl")
	f.Add([]byte(`{"format":1,"key":"new","value":{"n":1}}` + "\r\n\n" + `{"format":1,"ke`))
	f.Fuzz(func(t *testing.T, content []byte) {
		path, log := filepath.Join(folderWith(t, content, "j"), "j"), slog.New(slog.DiscardHandler)
		j, err := openJournal(path, log)
		if fault.IsInput(err) { // a newer format
			return
		} else if err != nil {
			t.Fatal(err)
		}
		defer j.file.Close()
		if err := j.put("new", map[string]int{"n": 7}); err != nil {
			t.Fatal(err)
		}
		again, err := openJournal(path, log)
		if err != nil {
			t.Fatal(err)
		}
		defer again.file.Close()
		if got, err := get[map[string]int](again, "new"); err != nil || got == nil || (*got)["n"] != 7 || !maps.Equal(again.index, j.index) {
			t.Fatalf("got %v, %v; the index was %v and is %v", got, err, j.index, again.index)
		}
	})
}

func printsOrIsRefused(t *testing.T, dir string) {
	s, err := ReadSummary(dir)
	if err == nil {
		s.Text(dir)
	}
	if err != nil && !fault.IsInput(err) {
		t.Fatal(err)
	}
}

func TestASummaryThatLacksAnyOneValuePrintsOrIsRefused(t *testing.T) {
	text, err := os.ReadFile(filepath.Join("testdata", "format1", SummaryFile))
	var whole map[string]any
	if err := cmp.Or(err, json.Unmarshal(text, &whole)); err != nil {
		t.Fatal(err)
	}
	var each func(object map[string]any)
	each = func(object map[string]any) {
		for key, value := range object {
			object[key] = nil
			edited, _ := json.Marshal(whole)
			printsOrIsRefused(t, folderWith(t, edited, SummaryFile))
			object[key] = value
			if inner, ok := value.(map[string]any); ok {
				each(inner)
			}
		}
	}
	each(whole)
}

func FuzzSummaryAndCheckpoint(f *testing.F) {
	seedFrom(f, SummaryFile)
	f.Add([]byte(`{"format":1,"version":2,"base_model":"m","env":{"top_k":3,"drop":["read"],"layout":"chunk-last"}}`))
	f.Fuzz(func(t *testing.T, content []byte) {
		dir := folderWith(t, content, SummaryFile, "memroll.json")
		printsOrIsRefused(t, dir)
		k, err := readCheckpoint(dir)
		if err == nil {
			_, _, err = k.Settings(config.Default(), nil)
		}
		if err != nil && !fault.IsInput(err) {
			t.Fatal(err)
		}
	})
}
