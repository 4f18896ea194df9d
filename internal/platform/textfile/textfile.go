// Package textfile undoes what editors and shells do to a text when they save
// it. It knows no format.
package textfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/transform"
)

// MaxBytes bounds the files that people write by hand: settings and templates.
const MaxBytes = 1 << 20

// Read returns the text of a file of at most [MaxBytes], with LF for each line end.
func Read(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, MaxBytes+1))
	if err != nil {
		return "", err
	}
	if len(data) > MaxBytes {
		return "", fmt.Errorf("%s is larger than %d MiB, the limit for settings and templates", path, MaxBytes>>20)
	}
	data, err = Decode(path, data)
	return lineEnds.Replace(string(data)), err
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Decode returns data as UTF-8 with no byte-order mark. name stands for the file in errors.
func Decode(name string, data []byte) ([]byte, error) {
	if t := FromUTF16(data); t != nil {
		data, _, _ = transform.Bytes(t, data) // it never fails
	}
	if err := Check(data); err != nil {
		return nil, fmt.Errorf("%s:%d: %w", name, 1+bytes.Count(data[:FirstInvalid(data)], []byte("\n")), err)
	}
	return bytes.TrimLeft(data, "\ufeff"), nil
}

var errEncoding = errors.New("the text is not UTF-8; save the file as UTF-8")

// Check refuses what is not UTF-8. A NUL counts as that, being the sign of another encoding.
func Check(data []byte) error {
	if !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
		return errEncoding
	}
	return nil
}

// FirstInvalid returns the index of the first byte that [Check] refuses.
func FirstInvalid(data []byte) (i int) {
	for i < len(data) {
		r, size := utf8.DecodeRune(data[i:])
		if r == 0 || r == utf8.RuneError && size == 1 {
			break
		}
		i += size
	}
	return i
}

// FromUTF16 returns a converter to UTF-8 if head is the start of UTF-16, with a
// byte-order mark or a Latin first character, and nil otherwise.
//
// Damage becomes a byte that [Check] refuses. The library's decoder would put
// U+FFFD there, which passes for text.
func FromUTF16(head []byte) transform.Transformer {
	switch {
	case len(head) < 2:
	case head[0] == 0xff && head[1] == 0xfe, head[0] != 0 && head[1] == 0:
		return fromUTF16{order: binary.LittleEndian}
	case head[0] == 0xfe && head[1] == 0xff, head[0] == 0 && head[1] != 0:
		return fromUTF16{order: binary.BigEndian}
	}
	return nil
}

type fromUTF16 struct {
	transform.NopResetter
	order binary.ByteOrder
}

func (t fromUTF16) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	for read < len(src) {
		rest := src[read:]
		if len(rest) < 4 && !atEOF {
			return written, read, transform.ErrShortSrc
		} else if len(dst)-written < utf8.UTFMax {
			return written, read, transform.ErrShortDst
		}
		r, size := rune(-1), min(2, len(rest))
		if size == 2 {
			r = rune(t.order.Uint16(rest))
		}
		if utf16.IsSurrogate(r) && len(rest) >= 4 {
			if whole := utf16.DecodeRune(r, rune(t.order.Uint16(rest[2:]))); whole != utf8.RuneError {
				r, size = whole, 4
			}
		}
		if read += size; utf8.ValidRune(r) {
			written += utf8.EncodeRune(dst[written:], r)
		} else {
			dst[written] = 0xff
			written++
		}
	}
	return written, read, nil
}
