package datasets

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
)

var labelSpelling = regexp.MustCompile(`\banswer_[0-9a-z]*[0-9]|\bD\d+:\d+|has_answer|_abs\b|adversarial_answer|` +
	`(multi|single)-(hop|session)|open-domain|temporal-reasoning|knowledge-update`)

func TestNoLabelReachesAPrompt(t *testing.T) {
	wantNoLabels(t, "testdata/locomo.json")
	wantNoLabels(t, "testdata/longmemeval.json")
}

// A search finds only the labels that it can spell, and "temporal" or a gold
// may be in the text by right. So the labels are also replaced, and every
// prompt must stay as it was.
func wantNoLabels(t *testing.T, file string) {
	t.Helper()
	got := allPrompts(t, file)
	for _, prompt := range got {
		if label := labelSpelling.FindString(prompt); label != "" {
			t.Fatalf("%s: a prompt has %q", file, label)
		}
	}
	content, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	var records any
	if err := json.Unmarshal(content, &records); err != nil {
		t.Fatal(err)
	}
	relabel(records)
	content, _ = json.Marshal(records)
	if !slices.Equal(got, allPrompts(t, save(t, filepath.Base(file), string(content)))) {
		t.Errorf("%s: the prompts depend on the labels", file)
	}
}

// relabel changes every label below v, and nothing that a policy should see.
func relabel(v any) {
	switch v := v.(type) {
	case []any:
		for _, item := range v {
			relabel(item)
		}
	case map[string]any:
		for key, value := range v {
			switch key {
			case "sample_id", "dia_id", "adversarial_answer":
				v[key] = "other " + value.(string)
			case "question_id":
				if id, abstains := strings.CutSuffix(value.(string), "_abs"); abstains {
					v[key] = id
				} else {
					v[key] = id + "_abs"
				}
			case "has_answer":
				v[key] = !value.(bool)
			case "category":
				v[key] = int(value.(float64))%5 + 1
			case "question_type", "evidence", "answer_session_ids", "haystack_session_ids", "observation", "session_summary", "event_summary":
				v[key] = "other"
			default:
				relabel(value)
			}
		}
		if v["question"] != nil {
			v["answer"] = "other"
		}
	}
}

// allPrompts returns the prompts of an episode of each of file's tasks.
func allPrompts(t *testing.T, file string) (prompts []string) {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	tok, err := tokenizer.New(tokenizertest.Files())
	must(err)
	e, err := env.New(env.DefaultConfig(), env.Parts{Tokenizer: tok, Embedder: embed.Lexical(8)})
	must(err)
	_, tasks := load(t, file, Options{})
	for _, tk := range tasks {
		prepared, err := e.Prepare(tk.View())
		must(err)
		before := len(prompts)
		for ep := prepared.Reset(); !ep.Done(); {
			o, err := ep.Observe(t.Context())
			must(err)
			system, user := o.Messages(nil)
			prompts = append(prompts, system+user)
			_, err = ep.Step("<answer>x</answer>")
			must(err)
		}
		if len(prompts)-before != len(prepared.Coverage())+len(tk.Questions) || !strings.Contains(prompts[len(prompts)-1], tk.Questions[len(tk.Questions)-1].Text) {
			t.Fatalf("%s: not every prompt was rendered", tk.ID)
		}
	}
	return prompts
}
