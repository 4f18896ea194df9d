package client

// A step's request and reply hold thousands of numbers, on which strconv would
// spend most of the step's time. The short cuts here give strconv's results,
// and leave to it whatever they cannot be sure of.

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
	"strconv"
)

// Each repeats one byte in a word.
const (
	ones  = 0x0101010101010101
	highs = 0x80 * ones
	zeros = '0' * ones
)

// fourDigits has the digits of each number below 10,000, one in a byte, the first in the lowest.
var fourDigits = func() (table [10000]uint32) {
	for n := range uint32(len(table)) {
		table[n] = n/1000 | n/100%10<<8 | n/10%10<<16 | n%10<<24
	}
	return table
}()

// appendIDs appends a JSON array of at least one id.
func appendIDs(b []byte, ids []int32) []byte {
	b = append(b, '[')
	for _, id := range ids {
		if id <= 0 || id >= 1e7 {
			b = append(strconv.AppendInt(b, int64(id), 10), ',')
			continue
		}
		if cap(b)-len(b) < 8 {
			b = slices.Grow(b, 8)
		}
		digits := uint64(fourDigits[uint32(id)/10000]) | uint64(fourDigits[uint32(id)%10000])<<32
		padding := bits.TrailingZeros64(digits) &^ 7
		// The comma takes the place of the first of eight digits, which is 0.
		binary.LittleEndian.PutUint64(b[len(b):len(b)+8], ((digits|zeros)>>8|','<<56)>>((padding-8)&63))
		b = b[:len(b)+9-padding/8]
	}
	b[len(b)-1] = ']'
	return b
}

// digitsEnd returns where the run of digits from data[i] ends.
func digitsEnd(data []byte, i int) int {
	for ; i+8 <= len(data); i += 8 {
		w := binary.LittleEndian.Uint64(data[i:]) ^ zeros
		if others := (w + 0x76*ones | w) & highs; others != 0 {
			return i + bits.TrailingZeros64(others)/8
		}
	}
	for i < len(data) && data[i]-'0' <= 9 {
		i++
	}
	return i
}

// numberEnd returns where the JSON number at data[i] ends, or -1 if there is none.
func numberEnd(data []byte, i int) int {
	if i < len(data) && data[i] == '-' {
		i++
	}
	end := i + 1
	if i == len(data) || data[i] != '0' {
		if end = digitsEnd(data, i); end == i {
			return -1
		}
	}
	if end < len(data) && data[end] == '.' {
		if i, end = end+1, digitsEnd(data, end+1); end == i {
			return -1
		}
	}
	if end < len(data) && data[end]|0x20 == 'e' {
		if i = end + 1; i < len(data) && (data[i] == '+' || data[i] == '-') {
			i++
		}
		if end = digitsEnd(data, i); end == i {
			return -1
		}
	}
	return end
}

func parseInt32(number []byte) (int32, bool) {
	n := int32(0)
	for _, c := range number {
		if n = 10*n + int32(c-'0'); c-'0' > 9 || len(number) > 9 {
			wide, err := strconv.ParseInt(string(number), 10, 32)
			return int32(wide), err == nil
		}
	}
	return n, len(number) > 0
}

// parseFloat32 reads a JSON number.
func parseFloat32(number []byte) (float32, bool) {
	if value, sure := plainDecimal(number); sure {
		return value, true
	}
	value, err := strconv.ParseFloat(string(number), 32)
	return float32(value), err == nil
}

// plainDecimal reads a JSON number with one digit before its point and no
// exponent. Their quotient in float64 is within two units of the last place,
// which decides the float32 unless it is that near to halfway between two.
func plainDecimal(number []byte) (value float32, sure bool) {
	sign := 1.0
	if len(number) > 0 && number[0] == '-' {
		sign, number = -1, number[1:]
	}
	const mostDecimals = 22 // 1e22 is exact
	if len(number) < 3 || number[1] != '.' || len(number)-2 > mostDecimals || digitsEnd(number, 2) < len(number) {
		return 0, false
	}
	whole, rest := uint64(number[0]-'0'), number[2:]
	for ; len(rest) >= 8 && whole < 1e10; rest = rest[8:] {
		w := binary.LittleEndian.Uint64(rest) ^ zeros
		w = (w*10 + w>>8) & 0x00ff00ff00ff00ff
		w = (w*100 + w>>16) & 0x0000ffff0000ffff
		whole = whole*1e8 + (w*10000+w>>32)&0xffffffff
	}
	for _, c := range rest {
		if whole >= 1e17 {
			return 0, false
		}
		whole = 10*whole + uint64(c-'0')
	}
	quotient := float64(int64(whole)) / math.Pow10(len(number)-2)
	const dropped, halfway, margin = 1<<29 - 1, 1 << 28, 4
	return float32(sign * quotient), math.Float64bits(quotient)&dropped-(halfway-margin) > 2*margin
}
