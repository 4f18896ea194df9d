package eval_test

import (
	"encoding/json"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/memroll/memroll/internal/app/eval/diagnose"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

var (
	createsAda = regexp.MustCompile(`<create_memory>Ada[^<]*</create_memory>`)
	shownEntry = regexp.MustCompile(`(?m)^Memory \d+: `)
)

// faults each spoil the reply of a sound policy in one way, and only for Ada,
// whose fact comes first and is entry 1.
var faults = []struct {
	name      string
	class     diagnose.Class
	preserved float64
	oracle    float64
	spoil     func(reply string) string
}{
	{"it skips a fact", diagnose.NeverStored, 0.5, 0.5, func(reply string) string { return createsAda.ReplaceAllString(reply, "") }},
	{"it overwrites an entry", diagnose.LostInUpdate, 0.5, 0.5, func(reply string) string {
		return strings.Replace(reply, "<create_memory>Cy", "<update_memory>1: nothing</update_memory><create_memory>Cy", 1)
	}},
	{"it overwrites the scratchpad", diagnose.LostInUpdate, 0.5, 0.5, func(reply string) string {
		if createsAda.MatchString(reply) {
			return strings.NewReplacer("<create_memory>", "<update_scratchpad>Note that ", "</create_memory>", "</update_scratchpad>").Replace(reply)
		}
		return strings.Replace(reply, "<create_memory>Cy", "<update_scratchpad>nothing</update_scratchpad><create_memory>Cy", 1)
	}},
	{"it deletes an entry", diagnose.Deleted, 0.5, 0.5, func(reply string) string {
		return strings.Replace(reply, "<create_memory>Cy", "<delete_memory>1</delete_memory><create_memory>Cy", 1)
	}},
	{"it searches for another", diagnose.NotRetrieved, 1, 1, func(reply string) string {
		return strings.Replace(reply, "<read_memory>Ada", "<read_memory>Cy", 1)
	}},
	{"it misreads", diagnose.AnsweredWrongly, 1, 1, func(reply string) string { return strings.Replace(reply, "<answer>Lima", "<answer>Rome", 1) }},
}

func TestEachPlantedFaultGetsItsClass(t *testing.T) {
	for _, f := range faults {
		t.Run(f.name, func(t *testing.T) {
			b := newBench(t, 2, simvllm.Options{Policy: func(c simvllm.Call) string {
				if !isCRUD(c) {
					return player(c)
				}
				reply := f.spoil(player(c))
				// When its search has not found her, it guesses.
				if strings.HasPrefix(reply, "<read_memory>") && strings.Contains(c.Prompt, "# Question\nWhere does Ada") && shownEntry.MatchString(c.Prompt) {
					return "<answer>Rome</answer>"
				}
				return reply
			}}, "eval.systems=crud,rag")
			check := func(method string) {
				t.Helper()
				s := b.run()
				for _, r := range b.results() {
					if wrong := r.System == "crud" && r.QuestionID == "q0"; *r.Correct == wrong || wrong != (r.Why == f.class) || !wrong && r.Why != "" {
						t.Errorf("%s: %+v", method, r)
					}
				}
				if s.Systems["crud"].Why[f.class] != 2 || s.Methods["why"] != method || !strings.Contains(b.read("summary.md"), "by cause ("+method) {
					t.Errorf("%s: %v", method, s.Systems["crud"].Why)
				}
			}
			check("string heuristic")

			b.set("eval.oracle=true")
			crud := b.run().Systems["crud"]
			b.want("the evidence preserved", crud.EvidencePreserved, f.preserved)
			b.want("the oracle", &crud.Oracle.Accuracy, f.oracle)
			if b.want("the tax left", crud.Oracle.Tax, 1-f.oracle); b.calls.Load() != 8 {
				t.Errorf("adding the oracle to 8 answers took %d calls", b.calls.Load())
			}

			b.set("eval.diagnose=judge")
			_, b.Judge.URL = b.serve(simvllm.Options{Policy: notesJudge})
			check("model-judged")
		})
	}
}

func TestAllThatAFixedAnswererWasShownCountsAsShown(t *testing.T) {
	b := newBench(t, 1, simvllm.Options{Policy: func(simvllm.Call) string {
		return "<update_scratchpad>" + strings.Repeat("So on. ", 300) + "Ada0 lives in Lima0.</update_scratchpad><answer>x</answer>"
	}}, "env.scratchpad_tokens=4096")
	_, b.Systems.Answerer.URL = b.serve(simvllm.Options{Policy: func(simvllm.Call) string { return "<answer>Rome</answer>" }})
	b.Systems.Answerer.Tokenizer = b.Policy.Tokenizer
	if b.run(); b.results()[0].Why != diagnose.AnsweredWrongly {
		t.Errorf("a fact at the end of a long scratchpad is %s", b.results()[0].Why)
	}
}

func TestTheDiagnosisWaitsOutAnOutageOfTheJudge(t *testing.T) {
	misread := func(c simvllm.Call) string { return strings.Replace(player(c), "<answer>Lima", "<answer>Rome", 1) }
	b := newBench(t, 1, simvllm.Options{Policy: misread}, "eval.diagnose=judge")
	// The judge goes down at the diagnosis's first question, and is back once the run has noticed.
	var down atomic.Bool
	_, b.Judge.URL = b.serve(simvllm.Options{Policy: notesJudge, Fault: func(c simvllm.Call) simvllm.Fault {
		if strings.Contains(strings.ToLower(c.Prompt), `"evidence"`) {
			down.Store(true)
		}
		if down.Load() && !strings.Contains(b.stderr.String(), "the judge is down") {
			return simvllm.Status500
		}
		return simvllm.NoFault
	}})
	b.run()
	if why := b.results()[0].Why; why != diagnose.AnsweredWrongly || !strings.Contains(b.stderr.String(), "the judge is back") {
		t.Errorf("the cause is %q after\n%s", why, &b.stderr)
	}
}

func notesJudge(c simvllm.Call) string {
	var data struct{ Notes, Evidence []string }
	_, rest, _ := strings.Cut(c.Prompt, "{")
	if _ = json.NewDecoder(strings.NewReader("{" + rest)).Decode(&data); data.Evidence == nil {
		return "INCORRECT"
	}
	if strings.Contains(strings.Join(data.Notes, "\n"), data.Evidence[0]) {
		return "They are. Yes."
	}
	return "No"
}
