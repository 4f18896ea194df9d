package textfile_test

import (
	"bytes"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/memroll/memroll/internal/platform/textfile"
)

func TestDamageIsRefusedWithItsLine(t *testing.T) {
	for name, data := range map[string]string{
		"Latin-1":              "a\ncaf\xe9",
		"a NUL":                "ab\n\x00",
		"half a pair":          "\xff\xfea\x00\n\x00\x3d\xd8a\x00",
		"half a pair, at end":  "\xfe\xff\x00\n\xd8\x3d",
		"beside a true U+FFFD": "\xff\xfe\n\x00\xfd\xff\x3d\xd8a\x00",
		"half a unit":          "\xff\xfe\n\x00a",
	} {
		if _, err := textfile.Decode("f", []byte(data)); err == nil || !strings.HasPrefix(err.Error(), "f:2: the text is not UTF-8") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestUnmarkedUTF16IsNamed(t *testing.T) {
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		wide, _ := unicode.UTF16(order, unicode.IgnoreBOM).NewEncoder().String("été: 1\n")
		if _, err := textfile.Decode("f", []byte(wide)); err == nil || !strings.Contains(err.Error(), "UTF-16 without a byte-order mark") {
			t.Errorf("%q: %v", wide, err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, seed := range []string{"", "Zoë 🙂 \ufffd\r\n", "\xff\xfe\x3d\xd8", "\ufeffa"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data string) {
		got, err := textfile.Decode("f", []byte(data))
		if err != nil {
			return
		} else if !utf8.Valid(got) {
			t.Fatalf("%q is not UTF-8", got)
		}
		want := append([]byte("a"), got...)
		for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
			wide, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().Bytes(want)
			again, err := io.ReadAll(transform.NewReader(iotest.OneByteReader(bytes.NewReader(wide)), textfile.NewDecoder()))
			if err != nil || !bytes.Equal(again, want) {
				t.Fatalf("%q came back from UTF-16 as %q, %v", want, again, err)
			}
		}
	})
}
