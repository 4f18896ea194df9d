package jsonl_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/memroll/memroll/internal/platform/jsonl"
)

func fileWith(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "f.jsonl")
	if err := os.WriteFile(path, []byte(content), 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

func number(text []byte) (int, error) {
	var r struct{ N int }
	err := jsonl.Decode(text, 1, &r)
	return r.N, err
}

func TestRecordsSurviveEditorsAndKills(t *testing.T) {
	const one, two, three = `{"format":1,"n":1}`, `{"format":1,"n":2}`, `{"format":1,"n":3}`
	for name, content := range map[string]string{
		"clean":           one + "\n" + two + "\n",
		"Windows":         "\ufeff" + one + "\r\n\r\n  " + two + " \r\n",
		"no last newline": one + "\n" + two,
		"torn":            one + "\n" + two + "\n" + three[:9],
		"torn, and zeros": one + "\n" + two + "\n" + three[:9] + "\x00\x00",
	} {
		path := fileWith(t, content)
		for l, err := range jsonl.Lines(path) {
			if err != nil || content[l.Offset:][:len(l.Text)] != string(l.Text) {
				t.Errorf("%s: line %d is not at offset %d (%v)", name, l.Number, l.Offset, err)
			}
		}
		if err := errors.Join(jsonl.Repair(path), jsonl.Append(path, []byte(three+"\n"))); err != nil {
			t.Fatal(err)
		}
		var got []int
		for n, err := range jsonl.Records(path, number) {
			if err != nil {
				t.Errorf("%s: %v", name, err)
			}
			got = append(got, n)
		}
		if !slices.Equal(got, []int{1, 2, 3}) {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestEachBadLineIsNamed(t *testing.T) {
	path := fileWith(t, `{"format":2,"n":[]}`+"\n\n"+`{"n":1}`+"\n"+`{"form`)
	var got []string
	for _, err := range jsonl.Records(path, number) {
		got = append(got, err.Error())
	}
	want := []string{
		path + ":1: format 2 is newer than this memroll reads (1); upgrade memroll",
		path + `:3: it has no "format"`,
		path + ":4: the last line is cut short",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
