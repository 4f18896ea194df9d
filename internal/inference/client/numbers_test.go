package client

import (
	"math"
	"math/big"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/go-json-experiment/json"
)

func TestIDsAreWrittenAsTheLibraryWritesThem(t *testing.T) {
	ids := []int32{-1, math.MinInt32, math.MaxInt32}
	for id := range int32(20_000) {
		ids = append(ids, id, id*499)
	}
	for power := int32(10); power < 1e9; power *= 10 {
		ids = append(ids, power-1, power, power+1)
	}
	if want, _ := json.Marshal(ids); string(AppendIDs([]byte("x"), ids)) != "x"+string(want) {
		t.Error("the arrays differ")
	}
}

func TestFloatsAreReadAsStrconvReadsThem(t *testing.T) {
	check := func(text string) {
		want, wantErr := strconv.ParseFloat(text, 32)
		var got Floats
		err := json.Unmarshal([]byte("[ 1,\n"+text+" ]"), &got)
		if (err == nil) != (wantErr == nil) || err == nil && math.Float32bits(got[1]) != math.Float32bits(float32(want)) {
			t.Fatalf("%s gave %v, %v; want %v, %v", text, got, err, float32(want), wantErr)
		}
	}
	for _, text := range []string{"0.0", "-0.0", "0", "-12.5", "1.5e-7", "1.0E2", "1e39", "9.9999999999999999999999", `"1"`, "[1]", "[1,2]", "true"} {
		check(text)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		x := float32(-math.Exp(12*random.Float64() - 10))
		check(strconv.FormatFloat(float64(x), 'g', -1, 64)) // as vLLM writes it
		// Halfway between two values, the last digit decides.
		halfway := big.NewFloat((float64(x) + float64(math.Nextafter32(x, 0))) / 2)
		for _, decimals := range []int{1, 7, 8, 9, 15, 16, 17, 18, 19, 22, 23} {
			check(halfway.Text('f', decimals))
		}
	}
}

// BenchmarkNumbers writes the 5,500 ids of a step's prompt, and reads 500 ids and logprobs.
func BenchmarkNumbers(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 2))
	ids, logprobs := make([]int32, 5500), make([]float64, 500)
	for i := range ids {
		ids[i] = random.Int32N(1 << (7 + random.IntN(11)))
	}
	for i := range logprobs {
		logprobs[i] = float64(-random.Float32())
	}
	idText, _ := json.Marshal(ids[:500])
	logprobText, _ := json.Marshal(logprobs)
	buffer := make([]byte, 0, 8*len(ids))
	for _, way := range []struct {
		name string
		run  func()
	}{
		{"write/own", func() { AppendIDs(buffer, ids) }},
		{"write/strconv", func() {
			out := buffer
			for _, id := range ids {
				out = append(strconv.AppendInt(out, int64(id), 10), ',')
			}
		}},
		{"write/library", func() { _, _ = json.Marshal(ids) }},
		{"read/own", func() { _, _ = json.Unmarshal(idText, new(IDs)), json.Unmarshal(logprobText, new(Floats)) }},
		{"read/library", func() { _, _ = json.Unmarshal(idText, new([]int32)), json.Unmarshal(logprobText, new([]float32)) }},
	} {
		b.Run(way.name, func(b *testing.B) {
			for b.Loop() {
				way.run()
			}
		})
	}
}
