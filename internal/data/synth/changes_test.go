package synth

import (
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/task"
)

// follow reads a task of the preset changes from its text alone. It returns the
// right question about each person, and the task's shape: a letter for each document.
func follow(t *testing.T, tk task.Task) (want map[string]task.Question, shape string) {
	t.Helper()
	want = map[string]task.Question{}
	var withdrawn []task.Withdrawal
	cities, heading := map[string]bool{}, ""
	for _, d := range tk.Documents {
		words := strings.Fields(d.Text)
		name, city := words[0], words[len(words)-1]
		q := task.Question{Answers: []string{city}, Evidence: []string{d.ID}}
		switch {
		case words[0] == "about" && heading == "":
			heading, shape = words[1], shape+"a"
			continue
		case d.Text == "forget "+heading && want[heading].Category == "stable":
			name, shape = heading, shape+"f"
			asks := tk.Questions[slices.IndexFunc(tk.Questions, func(q task.Question) bool { return q.Text == "where does "+name+" live" })]
			withdrawn = append(withdrawn, task.Withdrawal{Values: want[name].Answers, Request: d.ID, Questions: []string{asks.ID}})
			q.Answers, q.Unanswerable, q.Category = nil, true, "retracted"
		case d.Text == heading+" moved to "+city && want[heading].Category == "stable":
			q.Category, shape = "superseded", shape+"m"
		case d.Text == name+" lives in "+city && heading == "" && want[name].Category == "":
			q.Category, shape = "stable", shape+"l"
		default:
			t.Fatalf("%q is out of place in %+v", d.Text, tk)
		}
		if cities[city] {
			t.Fatalf("%s comes twice in %+v", city, tk)
		}
		want[name], cities[city], heading = q, true, ""
	}
	if !reflect.DeepEqual(tk.Withdrawn, withdrawn) {
		t.Fatalf("want %+v withdrawn in %+v", withdrawn, tk)
	}
	return want, shape
}

func TestAReaderOfTheChangesReachesTheGolds(t *testing.T) {
	const n = 2000
	for events, shares := range map[int]map[string]float64{
		1: {"lllam": 0.5, "lllaf": 0.25, "lllafl": 0.25},
		2: {"lllamaf": 0.25, "lllamafl": 0.25, "lllafam": 0.25, "lllaflam": 0.25},
	} {
		shapes, asked := map[string]float64{}, map[string]bool{}
		for _, tk := range generate(t, "changes", func(o *Options) { o.Tasks, o.Events = n, events }) {
			want, shape := follow(t, tk)
			shapes[shape] += 1.0 / n
			asked[tk.Questions[0].Text+tk.Questions[0].Category] = true
			for _, q := range tk.Questions {
				name := strings.Fields(q.Text)[2]
				right := want[name]
				right.ID, right.Text = q.ID, "where does "+name+" live"
				if delete(want, name); !reflect.DeepEqual(q, right) {
					t.Fatalf("got %+v, want %+v, in %+v", q, right, tk)
				}
			}
			if len(want) > 0 {
				t.Fatalf("nobody asks about %v in %+v", want, tk)
			}
		}
		for shape, share := range shares {
			if math.Abs(shapes[shape]-share) > 0.04 || len(shapes) != len(shares) {
				t.Errorf("%d events: got the shapes %v, want %v", events, shapes, shares)
			}
		}
		// Neither a name nor a question's place gives away what became of a person.
		if len(asked) != 8*3 {
			t.Errorf("%d events: the first questions are only %v", events, asked)
		}
	}
}

func TestImpossibleChangesAreRefused(t *testing.T) {
	for want, change := range map[string]func(*Options){
		"--events is 0":  func(o *Options) { o.Events = 0 },
		"--events is 3":  func(o *Options) { o.Events = 3 },
		"raise --facts":  func(o *Options) { o.Facts = 1 },
		"raise --names":  func(o *Options) { o.Names = 3 },
		"raise --values": func(o *Options) { o.Values = 4 },
	} {
		err := Generate(options(t, "changes", change), func(task.Task) error { return nil })
		if !fault.IsInput(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	for preset, flag := range map[string]string{"changes": "retracted", "tiny": "events"} {
		_, err := options(t, preset, func(*Options) {}).FitTo(func(name string) bool { return name == flag })
		if !fault.IsInput(err) || !strings.Contains(err.Error(), "--"+flag+" has no effect") {
			t.Errorf("%s with --%s: got %v", preset, flag, err)
		}
	}
}
