package client

import (
	"encoding/json"
	"math"
	"math/big"
	"math/rand/v2"
	"strconv"
	"testing"
)

func TestIDsAreWrittenAsEncodingJSONWritesThem(t *testing.T) {
	ids := []int32{-1, math.MinInt32, math.MaxInt32}
	for id := range int32(20_000) {
		ids = append(ids, id, id*499)
	}
	for power := int32(10); power < 1e9; power *= 10 {
		ids = append(ids, power-1, power, power+1)
	}
	if want, _ := json.Marshal(ids); string(appendIDs([]byte("x"), ids)) != "x"+string(want) {
		t.Error("the arrays differ")
	}
}

func TestFloatsAreReadAsStrconvReadsThem(t *testing.T) {
	short := 0
	check := func(text string) {
		want, err := strconv.ParseFloat(text, 32)
		if got, ok := parseFloat32([]byte(text)); ok != (err == nil) || math.Float32bits(got) != math.Float32bits(float32(want)) {
			t.Fatalf("%s gave %v, %v; want %v, %v", text, got, ok, float32(want), err)
		}
		if _, sure := plainDecimal([]byte(text)); sure {
			short++
		}
	}
	for _, text := range []string{"0.0", "-0.0", "0", "-12.5", "1.5e-7", "1.0E2", "1e39", "9.9999999999999999999999", "0.0000000000000000000001"} {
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
	if short < 2000 {
		t.Errorf("only %d numbers took the short cut", short)
	}
}

// The scanner reads eight bytes at a time, so each byte is tried at each place in a word.
func TestEveryByteInLongStringsAndNumbers(t *testing.T) {
	for _, around := range [][3]string{{`{"choices":[{"text":"`, `é\n\"\\\/\u003cabc\u20ac`, `"}]}`}, {`{"choices":[{"logprobs":{"token_logprobs":[-0.`, "12345678901", `]}}]}`}} {
		for at := range len(around[1]) {
			for c := range 256 {
				agreesWithEncodingJSON(t, []byte(around[0]+around[1][:at]+string([]byte{byte(c)})+around[1][at:]+around[2]))
			}
		}
	}
}
