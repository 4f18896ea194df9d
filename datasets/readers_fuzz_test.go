package datasets

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/memroll/memroll/internal/platform/fault"
)

// refused fails the test unless err is nil or one line about input.
func refused(t *testing.T, err error) bool {
	t.Helper()
	if err != nil && (!fault.IsInput(err) || strings.ContainsAny(err.Error(), "\n\r\x1b")) {
		t.Fatalf("not one line about input: %q", err)
	}
	return err != nil
}

// roundTrip checks that path is refused, or gives tasks that survive being written and read.
func roundTrip(t *testing.T, path string) {
	s, err := Open(path, Options{})
	if refused(t, err) {
		return
	}
	_ = s.Close()
	_, tasks := load(t, path, Options{})
	if again, _ := load(t, save(t, "g", written(t, tasks)), Options{}); again.Fingerprint() != s.Fingerprint() {
		t.Fatal("the tasks change when they are written and read")
	}
}

func addFixtures(f *testing.F, names ...string) {
	for _, name := range names {
		f.Add(fixture(f, name))
	}
}

func FuzzOpen(f *testing.F) {
	addFixtures(f, "tasks_v1.jsonl", "tasks_v2.jsonl", "tasks_v3.jsonl", "hotpot.json", "2wiki.jsonl", "musique.jsonl", "locomo.json", "longmemeval.json")
	for _, seed := range []string{
		`{"context":"Document 1:\nT\nx","prompt":[{"role":"user","content":["a?"]}],"reward_model":{"ground_truth":[["a"]]}}`,
		`{"prompt":[{"content":"<think> Question: a?"}],"reward_model":{"ground_truth":{"target":["a"]}}}`,
		`{"task_id":"g","Question":"a?","Level":1,"Final answer":"a","file_name":""}`,
		`{"question":"a?","answer":"a","root_url":"u","info":"{\"difficulty_level\":\"easy\"}"}`,
		`{"id":1,"question":"a?","golden_answers":"[\"a\"]"}`,
		gzipped(`{"qid":1,"question":"a?","answer":2}`),
		zstded("\xff\xfe[\x00]\x00"),
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) { roundTrip(t, save(t, "f", content)) })
}

func FuzzParquet(f *testing.F) {
	addFixtures(f, "hotpot.parquet", "atommem.parquet", "memagent.parquet")
	f.Fuzz(func(t *testing.T, content string) { roundTrip(t, save(t, "f", content)) })
}

func FuzzPersonaMem(f *testing.F) {
	f.Add(fixture(f, personaMemQuestions), fixture(f, "personamem/shared_contexts_32k.jsonl"))
	f.Fuzz(func(t *testing.T, questions, contexts string) {
		path := save(t, "questions.csv", questions)
		if err := os.WriteFile(filepath.Join(filepath.Dir(path), "shared_contexts.jsonl"), []byte(contexts), 0o666); err != nil {
			t.Fatal(err)
		}
		roundTrip(t, path)
	})
}

func FuzzReadCorpus(f *testing.F) {
	addFixtures(f, "tasks_v1.jsonl", "2wiki.jsonl", "musique.jsonl")
	f.Add(`{"title":"T","text":"x"}` + "\n" + `{"contents":"\"T\"\ny"}`)
	f.Fuzz(func(t *testing.T, content string) {
		passages, err := ReadCorpus(save(t, "f", content))
		refused(t, err)
		for _, p := range passages {
			if blank(p.Text) || !utf8.ValidString(p.Title+p.Text) {
				t.Fatalf("got the passage %q", p)
			}
		}
	})
}

func FuzzDecode(f *testing.F) {
	first, _, _ := strings.Cut(fixture(f, "tasks_v1.jsonl"), "\n")
	f.Add(first)
	for _, spellings := range timeSpellings {
		f.Add(strings.Replace(first, "2023-05-08T13:56:00Z", spellings[0], 1))
	}
	f.Fuzz(func(t *testing.T, content string) {
		if got, _, err := Decode("f", []byte(content)); !refused(t, err) {
			if err := Write(io.Discard, got); err != nil {
				t.Fatal(err)
			}
		}
	})
}

func TestNaNIsNullOnlyOutsideStrings(t *testing.T) {
	got, _, err := parse([]byte(`["NaN",NaN,"\"NaN\\",NaN]`))
	if want := []any{"NaN", nil, `"NaN\`, nil}; err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

// FuzzParse holds the parser to encoding/json, and the search for a record's end to both.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{`{"a":[1,-0.5e+3,true,false,null,{}],"":[]}`, `["\"\\\/\b\f\n\r\t\u00e9\\"]`, `["\ud83d\ude42\ud83d\u0041\ude42"]`, `[01]`, `{"a":1,}`} {
		f.Add([]byte(seed), uint8(3))
	}
	f.Fuzz(func(t *testing.T, raw []byte, step uint8) {
		if !utf8.Valid(raw) || checkLimits(raw) != nil || bytes.Contains(raw, []byte("NaN")) {
			return
		}
		got, _, err := parse(raw)
		if err != nil && strings.Contains(err.Error(), "comes twice") {
			return
		} else if valid := json.Valid(raw); valid != (err == nil) {
			t.Fatalf("valid is %v, and the error %v", valid, err)
		} else if !valid {
			return
		}
		var want any
		d := json.NewDecoder(bytes.NewReader(raw))
		if d.UseNumber(); d.Decode(&want) != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %#v, want %#v", got, want)
		}
		if raw = bytes.TrimSpace(raw); raw[0] != '{' && raw[0] != '[' {
			return
		}
		var e extent
		for rest := append(bytes.Clone(raw), `{"a":1}`...); !e.done && len(rest) > 0; {
			n, _ := e.advance(rest[:min(int(step)+1, len(rest))])
			rest = rest[n:]
		}
		if e.size != len(raw) {
			t.Fatalf("the value ends at %d, not %d", len(raw), e.size)
		}
		if _, _, err := parse(raw[:max(1, int(step)%len(raw))]); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Fatalf("a value that is cut short gives %v", err)
		}
	})
}
