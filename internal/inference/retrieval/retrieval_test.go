package retrieval_test

import (
	"context"
	"flag"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/inference/retrieval"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	m.Run()
}

func ids(hits []retrieval.Hit) (all []int) {
	for _, h := range hits {
		all = append(all, h.ID)
	}
	return all
}

func TestBM25EqualsValuesWorkedOutFromTheFormula(t *testing.T) {
	var x retrieval.BM25
	for id, text := range []string{"cats chase cats", "a cat", "dog"} {
		x.Add(id, text)
	}
	// The mean length is 2, and two of three texts have the term.
	idf := math.Log(1 + 1.5/2.5)
	want := []float64{idf * 2 * 2.2 / (2 + 1.2*(0.25+0.75*1.5)), idf}
	got := x.Search("Cat? cat!", 5)
	if !slices.Equal(ids(got), []int{0, 1}) || math.Abs(got[0].Score-want[0]) > 1e-12 || math.Abs(got[1].Score-want[1]) > 1e-12 {
		t.Errorf("hits %v, want the scores %v", got, want)
	}
}

func TestTerms(t *testing.T) {
	if got, want := retrieval.Terms("She PAINTED ｆｉｖｅ cafe\u0301s in 東京, 2023\xff!"), strings.Fields("she paint five café in 東 京 2023"); !slices.Equal(got, want) {
		t.Errorf("terms %q, want %q", got, want)
	}
}

func TestFusionPrefersWhatBothRankingsHold(t *testing.T) {
	got := retrieval.Fuse(3, []retrieval.Hit{{ID: 5}, {ID: 2}, {ID: 9}}, []retrieval.Hit{{ID: 4}, {ID: 2}})
	if want := []retrieval.Hit{{ID: 2, Score: 2.0 / 62}, {ID: 4, Score: 1.0 / 61}, {ID: 5, Score: 1.0 / 61}}; !slices.Equal(got, want) {
		t.Errorf("fused %v, want %v", got, want)
	}
}

func TestDenseRanksByCosineAndRefusesBadVectors(t *testing.T) {
	var x retrieval.Dense
	for id, v := range [][]float32{{10, 10}, {0, 0}, {1, 0}, {-1, 0}, {2, 0}} {
		if err := x.Add(id, v); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := x.Search([]float32{3, 0}, 9, 4); err != nil || !slices.Equal(ids(got), []int{2, 0, 1, 3}) || got[0].Score != 1 {
		t.Errorf("hits %v (%v)", got, err)
	}
	for _, v := range [][]float32{nil, {1}, {1, float32(math.NaN())}} {
		if _, err := x.Search(v, 1); err == nil || x.Add(9, v) == nil {
			t.Errorf("%v was accepted", v)
		}
	}
}

func TestARemovedTextLeavesNoTraceInAnyScore(t *testing.T) {
	text := rapid.StringMatching(`[a-e]( [a-e]){0,5}`)
	rapid.Check(t, func(t *rapid.T) {
		kept, gone, query := rapid.SliceOfN(text, 1, 8).Draw(t, "kept"), text.Draw(t, "gone"), text.Draw(t, "query")
		o := retrieval.Options{Embedder: embed.Lexical(32), Hybrid: true}
		with, never := retrieval.NewIndex(o), retrieval.NewIndex(o)
		var sparse, sparseNever retrieval.BM25
		sparse.Add(len(kept), gone)
		for id, s := range kept {
			sparse.Add(id, s)
			sparseNever.Add(id, s)
		}
		_, _ = with.Add(context.Background(), append(slices.Clone(kept), gone))
		_, _ = never.Add(context.Background(), kept)
		with.Remove(len(kept))
		sparse.Remove(len(kept))
		got, _ := with.Search(context.Background(), query, 4)
		want, err := never.Search(context.Background(), query, 4)
		if err != nil || len(want) == 0 || !slices.Equal(got, want) || !reflect.DeepEqual(sparse.Search(query, 9), sparseNever.Search(query, 9)) {
			t.Fatalf("hits %v, want %v (%v)", got, want, err)
		}
	})
}

func TestRandomChoosesEachTextAboutEqually(t *testing.T) {
	x := retrieval.NewIndex(retrieval.Options{Embedder: retrieval.Random(1)})
	if _, err := x.Add(t.Context(), []string{"query", "b", "c", "d"}); err != nil {
		t.Fatal(err)
	}
	counts := make([]int, 4)
	for i := range 2000 {
		hits, _ := x.Search(t.Context(), fmt.Sprint("query ", i), 1)
		counts[hits[0].ID]++
	}
	if slices.Min(counts) < 400 || slices.Max(counts) > 600 {
		t.Errorf("four texts were chosen %v times", counts)
	}
}
