package diagnose

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/task"
)

var story = task.Task{Documents: []task.Document{
	{ID: "film", Title: "Red Dune", Text: "Red Dune is a 1998 film directed by Mara Quill."},
	{ID: "born", Title: "Mara Quill", Text: "Mara Quill was born in St. Louis and studied law."},
	{ID: "rival", Title: "Tom Reed", Text: "Tom Reed was born in St. Louis and sold boats."},
	{ID: "other", Title: "Blue Bay", Text: "Blue Bay is a 2004 film directed by Ann Voss."},
	{ID: "zh", Text: "小明住在北京。"},
}}

func question(answer string, evidence ...string) task.Question {
	return task.Question{Text: "?", Answers: []string{answer}, Evidence: evidence}
}

func TestWhatCountsAsHoldingAFact(t *testing.T) {
	for _, c := range []struct {
		name  string
		q     task.Question
		notes []string
		want  bool
	}{
		{"the answer in other words and case", question("St. Louis", "born"), []string{"quill: from st louis"}, true},
		{"the same answer about someone else", question("St. Louis", "born"), []string{"Tom Reed was born in St. Louis"}, false},
		{"someone else, beside a note on the subject", question("Louis", "born"), []string{"Mara Quill studied law; Reed: Louis"}, false},
		{"part of a word", question("law", "born"), []string{"Mara Quill has a lawn"}, false},
		{"both hops", question("St. Louis", "film", "born"), []string{"Red Dune: by Quill", "Quill born in St. Louis"}, true},
		{"both hops in one sentence", question("St. Louis", "film", "born"), []string{"Red Dune's Mara Quill, born in St Louis, studied law"}, true},
		{"no first hop", question("St. Louis", "film", "born"), []string{"Blue Bay is a film directed by Voss", "Quill born in St. Louis"}, false},
		{"a yes with both facts", question("yes", "born", "rival"), []string{"Quill born St Louis\nReed born St Louis"}, true},
		{"a yes with one", question("yes", "born", "rival"), []string{"yes, Quill was born in St Louis"}, false},
		{"no labels", question("boats"), []string{"he sold boats"}, true},
		{"no labels and no answer", question("boats"), []string{"he sold cars"}, false},
		{"a script without spaces", question("北京", "zh"), []string{"小明的家在北京市"}, true},
	} {
		if got, _ := NewCorpus(story).ByStrings(c.q)(t.Context(), c.notes); got != c.want {
			t.Errorf("%s: %v, want %v", c.name, got, c.want)
		}
	}
}

func TestTheFactThatGotLeastFarDecides(t *testing.T) {
	enough := NewCorpus(story).ByStrings(question("St. Louis", "film", "born"))
	hop, answer := []string{"Red Dune: by Quill"}, []string{"Quill born in St. Louis"}
	for want, texts := range map[Class]Texts{
		AnsweredWrongly: {Shown: slices.Concat(hop, answer), Deleted: hop},
		NotRetrieved:    {Shown: answer, Live: hop, Overwritten: hop},
		Deleted:         {Live: answer, Deleted: hop},
		LostInUpdate:    {Deleted: answer, Overwritten: hop},
		NeverStored:     {Shown: answer},
	} {
		if got, _ := Classify(t.Context(), texts, enough); got != want {
			t.Errorf("%+v is %s, want %s", texts, got, want)
		}
	}
}

func TestGoldUnitsAreThoseAboutTheEvidence(t *testing.T) {
	chunk := []memsys.Source{0, 1, 3}
	units := []memsys.Unit{{Text: "Voss made Blue Bay", Sources: chunk}, {Text: "Quill studied law", Sources: chunk}, {Text: "Reed: St. Louis", Sources: []memsys.Source{2}}}
	gold, preserved := Gold(units, story, []int{1, 4})
	if !slices.Equal(gold, []string{"Quill studied law"}) || preserved != 3.0/7/2 {
		t.Errorf("%q, %v preserved", gold, preserved)
	}
	// The first note was made from document 1 too, and has nothing of it.
	for i, want := range []float64{0, 0.5} {
		if got := Recall(units[i:i+1], story, []int{1, 2}, func() *Corpus { return NewCorpus(story) }); got != want {
			t.Errorf("recall of %q is %v", units[i].Text, got)
		}
	}
}

func TestTheModelGetsTheClosestNotesOfALargeMemory(t *testing.T) {
	var notes []string
	for i := range 100 {
		notes = append(notes, strings.Repeat("padding ", 100+i))
	}
	ok, _ := ByModel(story, question("St. Louis", "born"), func(_ context.Context, prompt string) (bool, error) {
		return len(prompt) < 2*notesBytes && strings.Contains(prompt, `"Quill: \"Louis\""`), nil
	})(t.Context(), append(notes, `Quill: "Louis"`))
	if !ok {
		t.Error("the prompt is too long, or lacks the note")
	}
}

func TestReadingAYes(t *testing.T) {
	for reply, want := range map[string][2]bool{
		"**Yes.**": {true, true}, "No, they lack the year.": {false, true}, "<think>no</think>So: yes": {true, true},
		"<think>No doubt the answer is yes": {}, "Perhaps": {}, "": {},
	} {
		if yes, ok := Yes(reply); [2]bool{yes, ok} != want {
			t.Errorf("%q: %v, %v", reply, yes, ok)
		}
	}
}
