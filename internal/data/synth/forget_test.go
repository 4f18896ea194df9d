package synth

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/task"
)

// A mention is what one sentence of the preset forget is about. It may lack any part.
type mention struct{ role, pattern, name, noun, value string }

// mentions returns a reader that knows only the wordings.
func mentions() func(text string) []mention {
	forms := map[*regexp.Regexp]mention{}
	slots := strings.NewReplacer(`\{name\}`, `(?P<name>\w+)`, `\{value\}`, `(?P<value>\w+)`)
	for _, d := range details {
		for role, patterns := range map[string][]string{"state": d.statements, "ask": d.questions, "forget": slices.Concat(requestsWithValue, requestsWithoutValue)} {
			for _, p := range patterns {
				forms[regexp.MustCompile(slots.Replace(regexp.QuoteMeta(d.fill(p))))] = mention{role: role, pattern: p, noun: d.noun}
			}
		}
	}
	return func(text string) (found []mention) {
		for form, m := range forms {
			if match := form.FindStringSubmatch(text); match != nil {
				match = append([]string{""}, match...) // for a slot that it lacks
				m.name, m.value = match[form.SubexpIndex("name")+1], match[form.SubexpIndex("value")+1]
				found = append(found, m)
			}
		}
		return found
	}
}

func TestAReaderOfTheRequestsReachesTheGoldsAndLabels(t *testing.T) {
	read, wordings, joined := mentions(), map[string]bool{}, 0
	for _, tk := range generate(t, "forget", func(o *Options) { o.Tasks, o.Facts, o.Filler, o.Retracted = 25, 13, 1, 0.25 }) {
		values, requests := map[[2]string]string{}, map[string]string{}
		for _, d := range tk.Documents {
			all := read(d.Text)
			if i := slices.IndexFunc(all, func(m mention) bool { return m.role == "forget" }); i >= 0 {
				m := all[i]
				if m.value == "" {
					m.value = values[[2]string{m.name, m.noun}]
				}
				requests[m.value], wordings[m.pattern] = d.ID, true
				continue
			}
			for _, m := range all {
				values[[2]string{m.name, m.noun}] = m.value
			}
			joined += max(0, len(all)-1)
		}
		asking, keptOf := map[string]mention{}, map[string]bool{}
		for _, q := range tk.Questions {
			m := read(q.Text)[0]
			m.value = values[[2]string{m.name, m.noun}]
			if q.Unanswerable != (requests[m.value] != "") || !q.Unanswerable && !slices.Equal(q.Answers, []string{m.value}) {
				t.Fatalf("%+v is wrong in %+v", q, tk)
			}
			asking[q.ID], keptOf[m.name] = m, keptOf[m.name] || !q.Unanswerable
		}
		for _, w := range tk.Withdrawn {
			if m := asking[w.Questions[0]]; w.Request != requests[w.Values[0]] || m.value != w.Values[0] || !keptOf[m.name] {
				t.Fatalf("%+v is wrong in %+v", w, tk)
			}
		}
		if len(values) != 13 || len(tk.Withdrawn) != len(requests) || len(requests) < 3 {
			t.Fatalf("found %v and the requests %v in %+v", values, requests, tk)
		}
	}
	if len(wordings) != len(requestsWithValue)+len(requestsWithoutValue) || joined == 0 {
		t.Errorf("%d statements joined another, and the requests are only %v", joined, wordings)
	}
}

func TestImpossibleRequestsToForgetAreRefused(t *testing.T) {
	for want, change := range map[string]func(*Options){
		"raise --facts":       func(o *Options) { o.Facts = 2 },
		"--retracted above 0": func(o *Options) { o.Retracted = 0 },
		"up to 0.333":         func(o *Options) { o.Retracted = 0.5 },
		"raise --names":       func(o *Options) { o.Names = 3 },
		"raise --values":      func(o *Options) { o.Values = 4 },
	} {
		err := Generate(options(t, "forget", change), func(task.Task) error { return nil })
		if !fault.IsInput(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
