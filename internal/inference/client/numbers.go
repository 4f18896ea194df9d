package client

// A step's request and reply hold thousands of numbers. The types here read and
// write flat arrays of them. Reading takes half of the time that the JSON library
// takes for a plain slice (BenchmarkNumbers).

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"math/bits"
	"slices"
	"strconv"
)

// IDs decodes a JSON array of token ids. Unlike a plain slice, it refuses a null among them.
type IDs []int32

// UnmarshalJSON takes valid JSON.
func (ids *IDs) UnmarshalJSON(data []byte) (err error) {
	*ids, err = parseArray(data, parseID)
	return err
}

// Floats decodes a JSON array of numbers. A null among them becomes NaN, where
// a plain slice would give a plausible 0.
type Floats []float32

// UnmarshalJSON takes valid JSON.
func (f *Floats) UnmarshalJSON(data []byte) (err error) {
	*f, err = parseArray(data, parseFloat)
	return err
}

// parseArray returns nil for null. Its slice has no spare capacity, since it may be kept for a whole batch.
func parseArray[T any](data []byte, parse func([]byte) (T, error)) ([]T, error) {
	if string(data) == "null" {
		return nil, nil
	}
	if data[0] != '[' {
		return nil, errors.New("expected an array")
	}
	rest := bytes.TrimSpace(data[1 : len(data)-1])
	values := make([]T, 0, bytes.Count(rest, []byte(","))+1)
	for len(rest) > 0 {
		end := bytes.IndexByte(rest, ',')
		if end < 0 {
			end = len(rest)
		}
		value, err := parse(bytes.TrimSpace(rest[:end]))
		if err != nil {
			return nil, err
		}
		values, rest = append(values, value), rest[min(end+1, len(rest)):]
	}
	return values, nil
}

func parseID(number []byte) (int32, error) {
	if id, ok := digits(0, number); ok && id <= math.MaxInt32 {
		return int32(id), nil
	}
	id, err := strconv.ParseInt(string(number), 10, 32)
	return int32(id), err
}

// parseFloat has a short cut for the usual logprob, such as -0.123. Its quotient
// in float64 is within two units of the last place, which decides the float32
// unless it is that near to halfway between two.
func parseFloat(number []byte) (float32, error) {
	const mostDecimals = 22 // 1e22 is exact
	if decimals := len(number) - 3; decimals > 0 && decimals <= mostDecimals && number[0] == '-' && number[2] == '.' {
		whole, ok := digits(uint64(number[1]-'0'), number[3:])
		quotient := float64(int64(whole)) / math.Pow10(decimals)
		const dropped, halfway, margin = 1<<29 - 1, 1 << 28, 4
		if ok && math.Float64bits(quotient)&dropped-(halfway-margin) > 2*margin {
			return float32(-quotient), nil
		}
	}
	if string(number) == "null" {
		return float32(math.NaN()), nil
	}
	value, err := strconv.ParseFloat(string(number), 32)
	return float32(value), err
}

// digits appends text's digits to n, unless it has another byte or n would reach 1e18.
func digits(n uint64, text []byte) (_ uint64, ok bool) {
	for _, c := range text {
		if c-'0' > 9 || n >= 1e17 {
			return 0, false
		}
		n = 10*n + uint64(c-'0')
	}
	return n, true
}

// fourDigits has the digits of each number below 10,000, one in a byte, the first in the lowest.
var fourDigits = func() (table [10000]uint32) {
	for n := range uint32(len(table)) {
		table[n] = n/1000 | n/100%10<<8 | n/10%10<<16 | n%10<<24
	}
	return table
}()

// AppendIDs appends a JSON array of at least one id. It writes each id as one
// word, which takes a third of strconv's time and a seventh of the JSON library's.
func AppendIDs(b []byte, ids []int32) []byte {
	const zeros = '0' * 0x0101010101010101
	b = append(b, '[')
	for _, id := range ids {
		if id <= 0 || id >= 1e7 {
			b = append(strconv.AppendInt(b, int64(id), 10), ',')
			continue
		}
		if cap(b)-len(b) < 8 {
			b = slices.Grow(b, 8)
		}
		word := uint64(fourDigits[uint32(id)/10000]) | uint64(fourDigits[uint32(id)%10000])<<32
		padding := bits.TrailingZeros64(word) &^ 7
		// The comma takes the place of the first of eight digits, which is 0.
		binary.LittleEndian.PutUint64(b[len(b):len(b)+8], ((word|zeros)>>8|','<<56)>>((padding-8)&63))
		b = b[:len(b)+9-padding/8]
	}
	b[len(b)-1] = ']'
	return b
}
