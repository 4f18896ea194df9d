package datasets

import (
	"bytes"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/memroll/memroll/task"
)

func fixture(t testing.TB, name string) string {
	t.Helper()
	b, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(b)
}

func save(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

func load(t testing.TB, path string, o Options) (*Set, []task.Task) {
	t.Helper()
	s, err := Open(path, o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	tasks := make([]task.Task, s.Len())
	for i := range tasks {
		if tasks[i], err = s.Task(i); err != nil {
			t.Fatal(err)
		}
	}
	return s, tasks
}

func written(t testing.TB, tasks []task.Task) string {
	t.Helper()
	var b bytes.Buffer
	for _, tk := range tasks {
		if err := Write(&b, tk); err != nil {
			t.Fatal(err)
		}
	}
	return b.String()
}

func wantNote(t *testing.T, s *Set, want string) {
	t.Helper()
	if got := strings.Join(s.Notes(), "\n"); !strings.Contains(got, want) {
		t.Errorf("the notes are %q, want %q", got, want)
	}
}

func TestFormat1(t *testing.T) {
	s, tasks := load(t, "testdata/tasks_v1.jsonl", Options{Seed: 7, Documents: 1, MaxQuestions: 1})
	want := task.Task{ID: "t1", Dataset: "diary", Documents: []task.Document{
		{ID: "d1", Title: "Ada", Text: "Ada moved to Lima in 2022.", Time: time.Date(2023, 5, 8, 13, 56, 0, 0, time.UTC), Speaker: "Ben", Session: "1"},
		{ID: "d2", Text: `Zoë <3 tea & {cake} "a lot" \`},
	}, Questions: []task.Question{
		{ID: "q1", Text: "When did Ada move?", Answers: []string{"2022"}, Evidence: []string{"d1"}, Category: "single-hop"},
		{ID: "q2", Text: "Where does Ben live?", Unanswerable: true},
	}}
	if !reflect.DeepEqual(tasks[0], want) || s.Built() || len(s.Notes()) != 0 {
		t.Errorf("got %+v, built %v, notes %q", tasks[0], s.Built(), s.Notes())
	}
	if got := written(t, tasks); got != fixture(t, "tasks_v1.jsonl") {
		t.Errorf("written again, it is\n%s", got)
	}
	if _, err := s.Task(2); err == nil {
		t.Error("there is a task past the end")
	}
}

// Run folders record a fingerprint, so a change here stops old runs from resuming.
func TestFingerprintsAreStable(t *testing.T) {
	for name, want := range map[string]string{"tasks_v1.jsonl": "a20c7b403d4aa2c5", "hotpot.json": "125ac0e8e3b9635c"} {
		if s, _ := load(t, "testdata/"+name, Options{Seed: 42}); s.Fingerprint()[:16] != want {
			t.Errorf("%s: got %s, want %s", name, s.Fingerprint()[:16], want)
		}
	}
}

func TestEveryFieldIsInTheFingerprint(t *testing.T) {
	clean := fixture(t, "tasks_v1.jsonl")
	base, _ := load(t, "testdata/tasks_v1.jsonl", Options{})
	for _, old := range []string{`"t2`, `"diary`, `"d2`, `"title":"Ada`, `to Lima`, `"Ben`, `"session":"1`, `"q2`, `Ada move?`, `"violoncello`, `"single-hop`} {
		if s, _ := load(t, save(t, "x", strings.Replace(clean, old, old+"x", 1)), Options{}); s.Fingerprint() == base.Fingerprint() {
			t.Errorf("changing %s keeps the fingerprint", old)
		}
	}
	if s, _ := load(t, save(t, "x", strings.Replace(clean, "13:56", "13:57", 1)), Options{}); s.Fingerprint() == base.Fingerprint() {
		t.Error("changing a time keeps the fingerprint")
	}
}

func TestLimitStillChecksTheWholeFile(t *testing.T) {
	if s, _ := load(t, "testdata/tasks_v1.jsonl", Options{Limit: 1}); s.Len() != 1 {
		t.Errorf("got %d tasks", s.Len())
	}
	if _, err := Open(save(t, "x", fixture(t, "tasks_v1.jsonl")+"{"), Options{Limit: 1}); err == nil {
		t.Error("a cut line past the limit went unnoticed")
	}
}

func TestAFileThatChangesNeverGivesOtherTasks(t *testing.T) {
	clean := fixture(t, "tasks_v1.jsonl")
	edited := strings.Replace(clean, "2022", "1999", 2)

	path := save(t, "tasks.jsonl", clean)
	s, _ := load(t, path, Options{})
	for _, content := range []string{edited, ""} {
		if err := os.WriteFile(path, []byte(content), 0o666); err != nil {
			t.Fatal(err)
		}
		if _, err := s.Task(0); err == nil || !strings.Contains(err.Error(), "was changed while in use") {
			t.Errorf("after an edit: got %v", err)
		}
	}

	path = save(t, "tasks.jsonl", clean)
	s, tasks := load(t, path, Options{})
	if err := os.Rename(save(t, "new", edited), path); err != nil {
		t.Fatal(err)
	}
	if got, err := s.Task(0); err != nil || !reflect.DeepEqual(got, tasks[0]) {
		t.Errorf("after a replacement: got %+v, %v", got, err)
	}
}

func TestTasksAreIndependentCopiesAndLeaveNoFile(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	for _, name := range []string{"tasks_v1.jsonl", "hotpot.json", "atommem.parquet"} {
		s, tasks := load(t, "testdata/"+name, Options{})
		var wg sync.WaitGroup
		for n := range 32 {
			wg.Go(func() {
				got, err := s.Task(n % s.Len())
				if err != nil || !reflect.DeepEqual(got, tasks[n%s.Len()]) {
					t.Errorf("%s: got %+v, %v", name, got, err)
					return
				}
				got.Questions[0].Answers[0], got.Documents[0].Text = "spoilt", "spoilt"
			})
		}
		wg.Wait()
	}
	if left, _ := os.ReadDir(temp); len(left) != 0 {
		t.Errorf("temporary files have names: %v", left)
	}
}

func TestATemporaryFolderThatCannotBeWrittenIsNamed(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "absent"))
	for _, name := range []string{"hotpot.json", "atommem.parquet", "locomo.json", personaMemQuestions} {
		if _, err := Open("testdata/"+name, Options{}); err == nil || !strings.Contains(err.Error(), "set TMPDIR") {
			t.Errorf("%s: got %v", name, err)
		}
	}
	load(t, "testdata/tasks_v1.jsonl", Options{}) // it is read where it lies
}

func TestWriteRefusesWhatOpenWould(t *testing.T) {
	var b bytes.Buffer
	if err := Write(&b, task.Task{ID: "t"}); err == nil || b.Len() != 0 {
		t.Errorf("got %v and %q", err, b.String())
	}
}
