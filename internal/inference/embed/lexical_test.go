package embed_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/data/synth"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/task"
)

func lexical(t *testing.T, text string) []float32 {
	t.Helper()
	vectors, err := embed.Lexical(0).Embed(t.Context(), []string{text})
	if err != nil || len(vectors) != 1 || len(vectors[0]) != embed.DefaultLexicalSize {
		t.Fatalf("Embed(%q) = %d vectors, %v", text, len(vectors), err)
	}
	return vectors[0]
}

func cosine(t *testing.T, a, b string) float64 {
	t.Helper()
	var ab, aa, bb float64
	x, y := lexical(t, a), lexical(t, b)
	for i := range x {
		ab, aa, bb = ab+float64(x[i]*y[i]), aa+float64(x[i]*x[i]), bb+float64(y[i]*y[i])
	}
	return ab / math.Sqrt(aa*bb)
}

func TestLexicalScoresAreWordOverlaps(t *testing.T) {
	for _, tc := range []struct {
		a, b string
		want float64
	}{
		{"ada", "ada lives in lima", 0.5},
		{"ada", "ada lives in oslo", 0.5},
		{"ada", "ben lives in lima", 0},
		{"Lima, Ada; lima!", "ada LIMA", 1},
		{"Straße CAFÉ ﬁn １２", "strasse cafe\u0301 fin 12", 1},
		{"हिन्दी", "हिन्दी भाषा और लिपि", 0.5},
		{"利马", "住在利马", 3 / math.Sqrt(3*7)},
		{"Ada住Lima", "lima ada 住", 1},
		{"利 马", "利马", 2 / math.Sqrt(2*3)},
		{"?!", " ?! ", 1},
		{"", "", 1},
		{"a\xffb", "a b", 1},
	} {
		if got := cosine(t, tc.a, tc.b); got != tc.want {
			t.Errorf("cosine(%q, %q) = %v, want %v", tc.a, tc.b, got, tc.want)
		}
	}
}

// A trained policy depends on what it retrieves, so the hash must not drift.
func TestLexicalVectorsAreFixed(t *testing.T) {
	got, _ := embed.Lexical(8).Embed(t.Context(), []string{"Ada lives in Lima."})
	if want := []float32{0, 1, 0, 1, 0, 1, 0, 1}; !slices.Equal(got[0], want) {
		t.Errorf("got %v, want %v", got[0], want)
	}
}

func TestTheTinyTasksWordsDoNotCollide(t *testing.T) {
	options, err := synth.Preset("tiny")
	if err != nil {
		t.Fatal(err)
	}
	options.Tasks = 300
	owners := map[int]string{}
	err = synth.Generate(options, func(tk task.Task) error {
		text := tk.Questions[0].Text
		for _, d := range tk.Documents {
			text += " " + d.Text
		}
		for word := range strings.FieldsSeq(text) {
			component := slices.IndexFunc(lexical(t, word), func(x float32) bool { return x != 0 })
			if other, taken := owners[component]; taken && other != word {
				t.Fatalf("%q and %q share a component", word, other)
			}
			owners[component] = word
		}
		return nil
	})
	if err != nil || len(owners) < 32 {
		t.Errorf("saw %d words, %v", len(owners), err)
	}
}
