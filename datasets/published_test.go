package datasets

import (
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/testkit/testenv"
)

func TestALayoutAloneNamesNoBenchmark(t *testing.T) {
	for file, c := range map[string]struct{ dataset, id, published string }{
		"hotpot.json":       {"hotpotqa", `"h1"`, `"5a0123456789abcdef012345"`},
		"2wiki.jsonl":       {"2wiki", `"w1"`, `"0123456789ab11eb0123456789abcdef"`},
		"musique.jsonl":     {"musique", `"mine"`, `"2hop__1_2"`},
		"locomo.json":       {"locomo", `"conv-1"`, `"conv-26"`},
		"longmemeval.json":  {"longmemeval", `"a1"`, `"gpt4_0123abcd_abs"`},
		personaMemQuestions: {"personamem", "persona_id", "distance_to_ref_in_blocks"},
	} {
		own := strings.NewReplacer("dataset", "remark", "3hop1__1_2_3", "mine").Replace(fixture(t, file))
		s, tasks := load(t, besideContexts(t, own), Options{})
		text := written(t, tasks)
		if strings.Contains(text, c.dataset) {
			t.Errorf("%s with other ids gives %s", file, text)
		}
		wantNote(t, s, "the general scoring rules apply")
		if built, _ := load(t, save(t, "f", text), Options{}); built.Fingerprint() != s.Fingerprint() {
			t.Errorf("%s and the task file built from it have different fingerprints", file)
		}
		// Stored runs and answers know the tasks under the layout's name.
		named, _ := load(t, besideContexts(t, strings.Replace(fixture(t, file), `"3hop1__1_2_3"`, `"mine","dataset":"musique"`, 1)), Options{})
		if file != "musique.jsonl" && named.Fingerprint() != s.LayoutFingerprint() || named.Fingerprint() == s.Fingerprint() {
			t.Errorf("%s: the fingerprints are %s and %s, and by name %s", file, s.Fingerprint(), s.LayoutFingerprint(), named.Fingerprint())
		}
		if _, tasks = load(t, besideContexts(t, strings.Replace(own, c.id, c.published, 1)), Options{}); tasks[0].Dataset != c.dataset {
			t.Errorf("%s with %s is %q", file, c.published, tasks[0].Dataset)
		}
	}
}

func TestEveryRealRecordIsKnownAsItsBenchmarks(t *testing.T) {
	for dataset, files := range map[string]string{
		hotpotQA:    "hotpotqa/hotpot_dev_distractor_sample.json hotpotqa/hotpot_train_sample.json hotpotqa/hotpot_dev_hf_layout.json 2wiki/2wiki_dev_sample.json",
		musique:     "musique/musique_ans_dev_sample.jsonl musique/musique_ans_train_sample.jsonl",
		locomo:      "locomo/locomo10_part.json",
		longMemEval: "longmemeval/longmemeval_oracle_sample.json longmemeval/longmemeval_s_sample.json",
	} {
		for file := range strings.FieldsSeq(files) {
			err := readRecords(testenv.Data(t, file), func(r record) error {
				if l, err := detect(r, nil); err != nil || l.dataset != dataset || l.isUsersOwn(r) {
					return r.at.errorf("it is not taken for %s", dataset)
				}
				return nil
			})
			if err != nil {
				t.Error(err)
			}
		}
	}
}
