package reward

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/testkit/testenv"
)

func TestEqualsTheOfficialScorer(t *testing.T) {
	data, err := os.ReadFile(testenv.Data(t, "scoring/hotpot_em_f1.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	pairs := 0
	for line := range bytes.Lines(data) {
		var want struct {
			Prediction, Gold string
			EM, F1           float64
		}
		if err := json.Unmarshal(line, &want); err != nil {
			t.Fatal(err)
		}
		pairs++
		em, f1 := oneIf(ExactMatch(want.Prediction, want.Gold)), F1(want.Prediction, want.Gold)
		if em != want.EM || f1 != want.F1 {
			t.Errorf("got EM %v and F1 %v, want %+v", em, f1, want)
		}
		if got := scoreOf(t, Scorer{Metric: MetricF1}, "hotpotqa", asking(want.Gold), want.Prediction); got != want.F1 && strings.TrimSpace(want.Prediction) != "" {
			t.Errorf("the reward is %v, want %+v", got, want)
		}
	}
	if pairs != 292 {
		t.Errorf("checked %d pairs, want 292", pairs)
	}
}

func TestMatchRules(t *testing.T) {
	for _, c := range []struct {
		name, prediction, gold string
		em                     bool
		f1, musique            float64
	}{
		{"case, articles and punctuation", "The  U.S.A.!", "usa", true, 1, 1},
		{"punctuation leaves no space", "well-known", "well known", false, 0, 0},
		{"order counts for exact match only", "b c", "c b", false, 1, 1},
		{"a repeated word is shared once", "x x x", "x", false, 0.5, 0.5},
		{"yes earns no partial credit", "yes it is", "yes", false, 0, 0.5},
		{"no words", "the", "a", true, 0, 1},
		{"an accented letter continues a word", "aé", "é", false, 0, 0},
		{"Unicode punctuation ends a word and stays", "the—end", "—end", true, 1, 1},
		{"final sigma", "ΟΔΟΣ", "οδος", true, 1, 1},
		{"dotted capital I", "İ", "i", false, 0, 0},
		{"separators are white space", "x\x1fy\u00a0z", "x y z", true, 1, 1},
		{"a zero-width space is not", "x\u200by", "x y", false, 0, 0},
	} {
		em, f1, musique := ExactMatch(c.prediction, c.gold), F1(c.prediction, c.gold), musiqueF1(c.prediction, c.gold)
		if em != c.em || f1 != c.f1 || musique != c.musique {
			t.Errorf("%s: got %v, %v, %v, want %v, %v, %v", c.name, em, f1, musique, c.em, c.f1, c.musique)
		}
	}
}

func TestWordsFollowPythonsUnicodeRules(t *testing.T) {
	pieces := strings.Split("a|An|THE|x|Σ|Σ|Α|σ|İ|ß|ẞ|ǅ|é|\u0301|\u0345|ʰ|²|Ⅳ|的|٣|7|_|'|.|:|-|’|·|—|\u00ad| | |\u00a0|\u0085|\x1c|\u200b|\ufeff|😀", "|")
	rng := rand.New(rand.NewPCG(1, 2))
	texts := make([]string, 20000)
	for i := range texts {
		for range 1 + rng.IntN(7) {
			texts[i] += pieces[rng.IntN(len(pieces))]
		}
	}
	in, _ := json.Marshal(texts)
	cmd := exec.Command(testenv.Python(t), "-c", `
import json, re, string, sys
gone = str.maketrans("", "", string.punctuation)
texts = json.load(sys.stdin.buffer)
json.dump([re.sub(r"\b(?:an?|the)\b", " ", s.lower().translate(gone)).split() for s in texts], sys.stdout)`)
	cmd.Stdin = bytes.NewReader(in)
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	var want [][]string
	if err := json.Unmarshal(out, &want); err != nil {
		t.Fatal(err)
	}
	for i, text := range texts {
		if got := words(text); !slices.Equal(got, want[i]) {
			t.Fatalf("words(%+q) = %+q, Python gives %+q", text, got, want[i])
		}
	}
}
