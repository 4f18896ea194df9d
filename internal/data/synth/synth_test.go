package synth

import (
	"io"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/memroll/memroll/datasets"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/task"
)

func options(t *testing.T, preset string, change func(*Options)) Options {
	t.Helper()
	o, err := Preset(preset)
	if err != nil {
		t.Fatal(err)
	}
	change(&o)
	return o
}

func generate(t *testing.T, preset string, change func(*Options)) (tasks []task.Task) {
	t.Helper()
	err := Generate(options(t, preset, change), func(tk task.Task) error {
		tasks = append(tasks, tk)
		return datasets.Write(io.Discard, tk)
	})
	if err != nil {
		t.Fatal(err)
	}
	return tasks
}

func TestTinyPreset(t *testing.T) {
	fact, ask := regexp.MustCompile(`^([a-z]+) lives in ([a-z]+)$`), regexp.MustCompile(`^where does [a-z]+ live$`)
	people, cities, superseded := map[string]bool{}, map[string]bool{}, 0.0
	tasks := generate(t, "tiny", func(o *Options) { o.Tasks = 4000 })
	for _, tk := range tasks {
		if len(tk.Documents) != 3 || len(tk.Questions) != 1 || !ask.MatchString(tk.Questions[0].Text) {
			t.Fatalf("%+v", tk)
		}
		named := map[string]bool{}
		for _, d := range tk.Documents {
			m := fact.FindStringSubmatch(d.Text)
			if m == nil || d.Title != "" {
				t.Fatalf("%+v", d)
			}
			named[m[1]], people[m[1]], cities[m[2]] = true, true, true
		}
		if (len(named) == 2) != (tk.Questions[0].Category == "superseded") {
			t.Fatalf("a superseded fact is not the one asked about: %+v", tk)
		}
		superseded += float64(3 - len(named))
	}
	if share := superseded / 4000; len(people) != 16 || len(cities) != 16 || math.Abs(share-0.3) > 0.03 {
		t.Errorf("%d names, %d cities, %.3f superseded; want 16, 16, 0.3", len(people), len(cities), share)
	}
}

// sentence is a statement or question, recovered from its text alone.
type sentence struct{ kind, subject, value, document string }

func parser(plain bool) func(text string) sentence {
	type form struct {
		kind, relation string
		*regexp.Regexp
	}
	var forms []form
	for _, r := range relations {
		for kind, pattern := range map[string]string{
			"state": r.states, "supersede": r.supersedes, "retract": r.retracts,
			"now": r.asks, "before": r.asksBefore, "last": r.asksLast,
		} {
			pattern = regexp.QuoteMeta(generator{Options: Options{Plain: plain}}.style(pattern))
			pattern = strings.NewReplacer(`\{name\}`, `(?P<name>\w+)`, `\{value\}`, `(?P<value>\w+)`).Replace(pattern)
			forms = append(forms, form{kind, r.ending, regexp.MustCompile("^" + pattern + "$")})
		}
	}
	return func(text string) sentence {
		for _, f := range forms {
			if m := f.FindStringSubmatch(text); m != nil {
				s := sentence{kind: f.kind, subject: m[f.SubexpIndex("name")] + f.relation}
				if i := f.SubexpIndex("value"); i > 0 {
					s.value = m[i]
				}
				return s
			}
		}
		return sentence{kind: "filler"}
	}
}

func TestAReaderOfTheTextAloneReachesTheGolds(t *testing.T) {
	for _, plain := range []bool{false, true} {
		parse, kinds, categories := parser(plain), map[string]int{}, map[string]int{}
		for _, tk := range generate(t, "default", func(o *Options) {
			o.Tasks, o.Filler, o.Values, o.Plain = 150, 7, 20, plain
			o.Superseded, o.Retracted, o.Past, o.Changed = 0.3, 0.1, 0.3, 0.4
		}) {
			told := map[string][]sentence{}
			for _, d := range tk.Documents {
				s := parse(d.Text)
				s.document = d.ID
				if s.kind == "state" && len(told[s.subject]) > 0 {
					s.kind = "supersede"
				}
				told[s.subject] = append(told[s.subject], s)
				kinds[s.kind]++
			}
			asked := map[string]bool{}
			for _, q := range tk.Questions {
				s := parse(q.Text)
				want := answer(s, told[s.subject])
				want.ID, want.Text = q.ID, q.Text
				if !reflect.DeepEqual(q, want) || asked[s.subject] {
					t.Fatalf("got %+v, want %+v, from %+v", q, want, told[s.subject])
				}
				asked[s.subject] = true
				categories[q.Category]++
			}
		}
		if want := map[string]int{"state": 150 * 24, "supersede": 150 * 12, "retract": 150 * 4, "filler": 150 * 7}; !reflect.DeepEqual(kinds, want) {
			t.Errorf("documents: got %v, want %v", kinds, want)
		}
		past, changed := float64(categories["past"])/600, float64(categories["superseded"]+categories["retracted"])/600
		if len(categories) != 4 || math.Abs(past-0.3) > 0.06 || math.Abs(changed-0.4) > 0.06 {
			t.Errorf("questions: %v", categories)
		}
	}
}

func answer(q sentence, told []sentence) task.Question {
	i := len(told) - 1
	switch {
	case q.kind == "before":
		i = slices.IndexFunc(told, func(s sentence) bool { return s.value == q.value })
		fallthrough
	case q.kind == "last":
		return task.Question{Answers: []string{told[i-1].value}, Evidence: []string{told[i-1].document, told[i].document}, Category: "past"}
	case told[i].kind == "retract":
		return task.Question{Unanswerable: true, Evidence: []string{told[i].document}, Category: "retracted"}
	}
	category := map[string]string{"state": "stable", "supersede": "superseded"}[told[i].kind]
	return task.Question{Answers: []string{told[i].value}, Evidence: []string{told[i].document}, Category: category}
}

func TestSplitsShareNoFactsEvenWhenPoolsAreSmall(t *testing.T) {
	for preset, values := range map[string]int{"tiny": 4, "changes": 5} {
		splits, ids := map[string]string{}, map[string]bool{}
		for seed, split := range []string{"train", "eval"} {
			for _, tk := range generate(t, preset, func(o *Options) {
				o.Seed, o.Split, o.Names, o.Values, o.Tasks = int64(seed), split, 4, values, 400
			}) {
				var facts []string
				for _, d := range tk.Documents {
					facts = append(facts, d.Text)
				}
				slices.Sort(facts)
				key := strings.Join(facts, ";")
				if other := splits[key]; other != "" && other != split || ids[tk.ID] {
					t.Fatalf("%s (%s) comes twice", tk.ID, key)
				}
				splits[key], ids[tk.ID] = split, true
			}
		}
	}
}

func TestTheSeedDecides(t *testing.T) {
	five := generate(t, "default", func(o *Options) { o.Tasks = 5 })
	if three := generate(t, "default", func(o *Options) { o.Tasks = 3 }); !reflect.DeepEqual(three, five[:3]) {
		t.Error("fewer tasks are not the first of more")
	}
	if other := generate(t, "default", func(o *Options) { o.Tasks, o.Seed = 1, 7 }); other[0].ID == five[0].ID {
		t.Error("another seed gave the same task")
	}
}

func TestLongTasks(t *testing.T) {
	tk := generate(t, "default", func(o *Options) { o.Tasks, o.Facts, o.Filler = 1, 20000, 5000 })[0]
	if len(tk.Documents) != 25000 {
		t.Errorf("got %d documents", len(tk.Documents))
	}
}

func TestPoolsHaveNoWordTwice(t *testing.T) {
	seen := map[string]bool{}
	for _, r := range append([]relation{{values: names, ending: nameEnding}}, relations...) {
		for i := range 6000 {
			word := strings.ToLower(pick(r.values, i, r.ending))
			if seen[word] {
				t.Fatalf("%q comes twice", word)
			}
			seen[word] = true
		}
	}
}

func TestImpossibleOptionsAreRefused(t *testing.T) {
	for want, change := range map[string]func(*Options){
		"--tasks is 0":          func(o *Options) { o.Tasks = 0 },
		"--past is NaN":         func(o *Options) { o.Past = math.NaN() },
		"--split is":            func(o *Options) { o.Split = "test" },
		"add up to 1.5":         func(o *Options) { o.Past = 0.5 },
		"too few are left":      func(o *Options) { o.Retracted = 0.5 },
		"lower --questions":     func(o *Options) { o.Questions = 3 },
		"raise --names":         func(o *Options) { o.Facts = 100 },
		"raise --values":        func(o *Options) { o.Values, o.Superseded = 2, 0.6 },
		"different tasks for t": func(o *Options) { o.Facts, o.Superseded = 1, 0 },
	} {
		err := Generate(options(t, "tiny", change), func(task.Task) error { return nil })
		if !fault.IsInput(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
