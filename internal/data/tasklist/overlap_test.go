package tasklist

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/data/synth"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/settings"
	"github.com/memroll/memroll/internal/testkit/testenv"
	"github.com/memroll/memroll/task"
)

type listed []task.Task

func (l listed) Len() int                      { return len(l) }
func (l listed) Task(i int) (task.Task, error) { return l[i], nil }

// talk has a turn for each letter, and a new session after each space. Capitals are the evidence.
func talk(question, turns string) listed {
	t := task.Task{ID: question, Questions: []task.Question{{Text: question, Answers: []string{"Lima"}}}}
	for session, letters := range strings.Fields(turns) {
		for _, letter := range strings.Split(letters, "") {
			d := task.Document{ID: fmt.Sprint(len(t.Documents)), Text: strings.ToLower(letter), Speaker: "Ada", Session: fmt.Sprint(session)}
			if d.Text != letter {
				t.Questions[0].Evidence = append(t.Questions[0].Evidence, d.ID)
			}
			t.Documents = append(t.Documents, d)
		}
	}
	return listed{t}
}

func TestNewQuestionsAboutATrainedConversationAreRefused(t *testing.T) {
	for turns, refused := range map[string]bool{
		"abc dEf ghi":     true,
		"abcde fgHi":      true,  // other sessions
		"aBc de":          true,  // cut short
		"abc def ghi jKl": true,  // continued
		"abc def xYz":     false, // the same padding around other evidence
		"abc uvw xYz":     false,
	} {
		err := Disjoint(talk("Where?", "abc def gHi"), talk("When?", turns))
		if (err != nil) != refused || refused && (!fault.IsInput(err) || !strings.Contains(err.Error(), "eval.allow_overlap")) {
			t.Errorf("%s: %v", turns, err)
		}
	}
}

func TestRecurringSyntheticWordingsAreNoOverlap(t *testing.T) {
	made := func(split string) (tasks listed) {
		o, _ := synth.Preset("tiny")
		o.Tasks, o.Split = 300, split
		if err := synth.Generate(o, func(t task.Task) error { tasks = append(tasks, t); return nil }); err != nil {
			t.Fatal(err)
		}
		return tasks
	}
	training := made("train")
	if other, same := Disjoint(training, made("eval")), Disjoint(training, training[:1]); other != nil || same == nil {
		t.Errorf("another split: %v; the same task: %v", other, same)
	}
}

func TestHalvesOfARealBenchmark(t *testing.T) {
	for _, c := range []struct {
		file      string
		questions int // in a task about a conversation
	}{
		{"hotpotqa/hotpot_train_sample.json", 0}, {"longmemeval/longmemeval_s_sample.json", 0},
		{"locomo/locomo10_part.json", 0}, {"locomo/locomo10_part.json", 40},
	} {
		s := settings.Default[Settings]()
		s.Files, s.ConversationQuestions, s.Shuffle = []string{testenv.Data(t, c.file)}, c.questions, false
		list, err := Open(s, 1)
		if err != nil {
			t.Fatal(err)
		}
		var halves [2]listed
		n := 0
		if err := each(list, func(t task.Task) { halves[n%2], n = append(halves[n%2], t), n+1 }); err != nil {
			t.Fatal(err)
		}
		if err := Disjoint(halves[0], halves[1]); (err != nil) != (c.questions > 0) {
			t.Errorf("%+v: %v", c, err)
		}
		_ = list.Close()
	}
}

func TestTheRecordOfTrainingTasks(t *testing.T) {
	const fixture = "testdata/trained_on_v1.json"
	stored, _ := os.ReadFile(fixture)
	if now, err := Trained(t.TempDir(), talk("Where?", "ab cD")); err != nil || string(now) != strings.TrimSpace(string(stored)) {
		t.Errorf("%s, %v", now, err)
	}
	var seen Seen
	if err := seen.AddTrained(fixture); err != nil || seen.DisjointAll(talk("When?", "Ab cd")) == nil {
		t.Errorf("the stored conversation is not found: %v", err)
	}
	for text, want := range map[string]string{`{"format":2,"tasks":1}`: "upgrade memroll", `{"format":1,"tas`: "damaged"} {
		path := filepath.Join(t.TempDir(), TrainedFile)
		_ = os.WriteFile(path, []byte(text), 0o666)
		if err := seen.AddTrained(path); !fault.IsInput(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", text, err)
		}
	}
}
