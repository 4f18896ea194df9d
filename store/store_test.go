package store_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/memroll/memroll/store"
)

type embedFunc func(texts []string) ([][]float32, error)

func (f embedFunc) Embed(_ context.Context, texts []string) ([][]float32, error) { return f(texts) }

// vectorOf gives each text a fixed vector of no particular length.
func vectorOf(text string, size int) []float32 {
	v := make([]float32, size)
	if text == "zero" {
		return v
	}
	h := fnv.New64a()
	h.Write([]byte(text))
	r := rand.New(rand.NewPCG(h.Sum64(), 0))
	scale := 0.1 + 10*r.Float64()
	for i := range v {
		v[i] = float32(r.NormFloat64() * scale)
	}
	return v
}

func hashed(size int) embedFunc {
	return func(texts []string) ([][]float32, error) {
		vectors := make([][]float32, len(texts))
		for i, text := range texts {
			vectors[i] = vectorOf(text, size)
		}
		return vectors, nil
	}
}

func plainCosine(a, b []float32) float64 {
	var ab, aa, bb float64
	for i := range a {
		x, y := float64(a[i]), float64(b[i])
		ab, aa, bb = ab+x*y, aa+x*x, bb+y*y
	}
	if aa == 0 || bb == 0 {
		return 0
	}
	return ab / math.Sqrt(aa*bb)
}

// The contract of every back end. CI runs it with and without -tags faiss, on
// the same seeds, so both are held to one ranking.
func TestSearchEqualsBruteForceAfterAnyWrites(t *testing.T) {
	type entry struct {
		text    string
		written int
	}
	for seed, size := range []int{3, 7, 16, 33, 384, 1024} {
		r := rand.New(rand.NewPCG(uint64(seed), 1))
		// Few distinct texts, so that ties often straddle the k-th place.
		text := func() string {
			if r.IntN(15) == 0 {
				return "zero"
			}
			return fmt.Sprint("text ", r.IntN(12))
		}
		s, model, created := store.New(hashed(size), 0), map[int]entry{}, 0
		for clock := range 300 {
			id, written := r.IntN(created+2), text()
			_, known := model[id]
			var err error
			switch r.IntN(4) {
			case 0, 1:
				created++
				if id, err = s.Create(written, store.Source{}); id != created {
					t.Fatalf("created id %d, want %d", id, created)
				}
				known, model[id] = true, entry{written, clock}
			case 2:
				if err = s.Update(id, written, store.Source{}); known {
					model[id] = entry{written, clock}
				}
			case 3:
				err = s.Delete(id, store.Source{})
				delete(model, id)
			}
			if known && err != nil || !known && !errors.Is(err, store.ErrUnknownID) {
				t.Fatalf("write to id %d (known: %v): %v", id, known, err)
			}
			if clock%3 != 0 {
				continue
			}
			query, k := text(), 1+r.IntN(12)
			scores := map[string]float64{}
			var want []int
			for id, e := range model {
				want = append(want, id)
				if _, ok := scores[e.text]; !ok {
					scores[e.text] = plainCosine(vectorOf(e.text, size), vectorOf(query, size))
				}
			}
			slices.SortFunc(want, func(a, b int) int {
				return cmp.Or(cmp.Compare(scores[model[b].text], scores[model[a].text]), model[b].written-model[a].written)
			})
			want = want[:min(k, len(want))]
			got, err := s.Search(t.Context(), query, k)
			if err != nil || len(got) != len(want) || s.Len() != len(model) {
				t.Fatalf("size %d: got %v, %v; want ids %v", size, got, err, want)
			}
			for i, m := range got {
				if m.ID != want[i] || m.Text != model[m.ID].text || math.Abs(float64(m.Score)-scores[m.Text]) > 1e-5 {
					t.Fatalf("size %d: got %v; want ids %v, scores %v", size, got, want, scores)
				}
			}
		}
	}
}

func TestStoresWithTheSameTextsDoNotTouchEachOther(t *testing.T) {
	e := hashed(8)
	mine, theirs := store.New(e, 0), store.New(e, 0)
	for range 50 {
		_, _ = theirs.Create("query", store.Source{})
	}
	_, _ = theirs.Create("a fact", store.Source{})
	_, _ = mine.Create("a fact", store.Source{})
	if err := theirs.Delete(51, store.Source{}); err != nil {
		t.Fatal(err)
	}
	if got, _ := mine.Search(t.Context(), "query", 6); len(got) != 1 || got[0].Text != "a fact" {
		t.Errorf("got %v, want my one entry", got)
	}
}

func TestCapacityCountsLiveEntriesAndIDsAreNotReused(t *testing.T) {
	s := store.New(hashed(8), 1)
	_, _ = s.Create("a", store.Source{Step: 0})
	if _, err := s.Create("b", store.Source{}); !errors.Is(err, store.ErrFull) {
		t.Fatalf("got %v, want ErrFull", err)
	}
	if err := errors.Join(s.Update(1, "c", store.Source{Step: 1, Chunk: 1}), s.Delete(1, store.Source{Step: 2, Chunk: 1})); err != nil {
		t.Fatal(err)
	}
	_, _ = s.Create("d", store.Source{Step: 3})
	want := []store.Entry{
		{ID: 1, Versions: []store.Version{{Text: "a"}, {Text: "c", Source: store.Source{Step: 1, Chunk: 1}}, {Deleted: true, Source: store.Source{Step: 2, Chunk: 1}}}},
		{ID: 2, Versions: []store.Version{{Text: "d", Source: store.Source{Step: 3}}}},
	}
	if got := s.History(); !reflect.DeepEqual(got, want) {
		t.Errorf("history %+v, want %+v", got, want)
	}
}

func TestASearchEmbedsOnlyWhatIsNewInOneCall(t *testing.T) {
	var calls []string
	s := store.New(embedFunc(func(texts []string) ([][]float32, error) {
		calls = append(calls, strings.Join(texts, ","))
		return hashed(8)(texts)
	}), 0)
	search := func(query string) { _, _ = s.Search(t.Context(), query, 2) }
	search("of an empty store")
	for _, text := range []string{"a", "b", "c"} {
		_, _ = s.Create(text, store.Source{})
	}
	_ = s.Delete(2, store.Source{})
	search("q")
	search("q")
	_ = s.Update(1, "d", store.Source{})
	search("q")
	search("r")
	if want := []string{"a,c,q", "d", "r"}; !slices.Equal(calls, want) {
		t.Errorf("calls %q, want %q", calls, want)
	}
}

func TestABadEmbedderReplyIsAnErrorAndTheSearchCanBeRepeated(t *testing.T) {
	for name, reply := range map[string][][]float32{
		"too few":      {{1, 2}},
		"another size": {{1, 2, 3}, {1, 2, 3}},
		"empty":        {{}, {}},
		"not a number": {{1, 2}, {1, float32(math.NaN())}},
		"infinite":     {{float32(math.Inf(1)), 2}, {1, 2}},
	} {
		t.Run(name, func(t *testing.T) {
			broken := false
			s := store.New(embedFunc(func(texts []string) ([][]float32, error) {
				if broken {
					return reply, nil
				}
				return hashed(2)(texts)
			}), 0)
			_, _ = s.Create("a", store.Source{})
			_, _ = s.Search(t.Context(), "a", 1)
			_, _ = s.Create("b", store.Source{})
			broken = true
			if got, err := s.Search(t.Context(), "b", 1); err == nil {
				t.Fatalf("got %v, want an error", got)
			}
			broken = false
			if got, err := s.Search(t.Context(), "b", 1); err != nil || got[0].ID != 2 {
				t.Errorf("got %v, %v; want entry 2", got, err)
			}
		})
	}
}

func BenchmarkSearch200x1024(b *testing.B) {
	s := store.New(hashed(1024), 0)
	for i := range 200 {
		_, _ = s.Create(fmt.Sprint(i), store.Source{})
	}
	for b.Loop() {
		if _, err := s.Search(b.Context(), "query", 6); err != nil {
			b.Fatal(err)
		}
	}
}

func Example() {
	s := store.New(hashed(64), 0)
	id, _ := s.Create("Ada lives in Rome.", store.Source{Step: 0})
	_ = s.Update(id, "Ada lives in Lima.", store.Source{Step: 1})
	matches, _ := s.Search(context.Background(), "Where does Ada live?", 6)
	fmt.Println(matches[0].ID, matches[0].Text, len(s.History()[0].Versions))
	// Output: 1 Ada lives in Lima. 2
}
