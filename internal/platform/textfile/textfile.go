// Package textfile undoes what editors and shells do to a text when they save
// it. It knows no format.
package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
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
	text := data
	if IsUTF16(data) {
		text, _, _ = transform.Bytes(NewDecoder(), data) // it never fails
	}
	if at, err := Check(text); err != nil {
		return nil, fmt.Errorf("%s:%d: %w", name, 1+bytes.Count(text[:at], []byte("\n")), err)
	}
	return bytes.TrimLeft(text, "\ufeff"), nil
}

var (
	errEncoding = errors.New("the text is not UTF-8; save the file as UTF-8")
	errNUL      = errors.New("the text is not UTF-8: it has a NUL byte, as UTF-16 without a byte-order mark does; save the file as UTF-8")
)

// Check refuses what is not UTF-8 or has a NUL, and returns the offset of the cause.
func Check(text []byte) (at int, err error) {
	if nul := bytes.IndexByte(text, 0); nul >= 0 {
		return nul, errNUL
	}
	if utf8.Valid(text) {
		return 0, nil
	}
	_, at, _ = transform.Bytes(encoding.UTF8Validator, text)
	return at, errEncoding
}

// IsUTF16 reports whether a text begins with one of UTF-16's byte-order marks.
func IsUTF16(text []byte) bool {
	return bytes.HasPrefix(text, []byte("\xff\xfe")) || bytes.HasPrefix(text, []byte("\xfe\xff"))
}

// NewDecoder turns UTF-16 with a byte-order mark into UTF-8, and passes on anything
// else. Damaged UTF-16 becomes a byte that [Check] refuses.
func NewDecoder() transform.Transformer { return strict{unicode.BOMOverride(transform.Nop)} }

// strict keeps the U+FFFD with which the library replaces damage from passing for text.
type strict struct{ transform.Transformer }

func (s strict) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	written, read, err = s.Transformer.Transform(dst, src, atEOF)
	at := bytes.Index(dst[:written], []byte("\ufffd"))
	if at < 0 {
		return written, read, err
	}
	// The character is the file's own if the text encodes back to what was read.
	for _, e := range []encoding.Encoding{encoding.Nop, unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)} {
		original, _ := e.NewEncoder().Bytes(dst[:written])
		if bytes.HasSuffix(src[:read], original) {
			return written, read, err
		}
	}
	dst[at] = 0xff
	return written, read, err
}
