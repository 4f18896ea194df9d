// Package jsonl reads and appends to the JSON Lines files that memroll keeps
// for itself. Each record has a format version, and a kill may leave the last
// one half written. It knows nothing of what the records mean.
package jsonl

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"

	"github.com/memroll/memroll/internal/platform/atomicfile"
	"github.com/memroll/memroll/internal/platform/fault"
)

var (
	// ErrTorn marks a last line whose writing was interrupted.
	ErrTorn = errors.New("the last line is cut short")
	// ErrNewer marks a record that a later release wrote.
	ErrNewer = errors.New("upgrade memroll")
)

// A Line is a line that is not blank.
type Line struct {
	Path   string
	Number int
	// Text has no outer space, and starts at Offset in the file.
	Text   []byte
	Offset int64
	// unended marks a last line with no newline.
	unended bool
}

// String names the line in a message.
func (l Line) String() string { return fmt.Sprintf("%s:%d", l.Path, l.Number) }

// Wrap puts the line's place before err. Nil stays nil.
func (l Line) Wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", l, err)
}

// Torn reports whether l is what an interrupted append leaves: the start of one
// record, perhaps followed by zeros. Anything else may hold whole records.
func (l Line) Torn() bool {
	if !l.unended || json.Valid(l.Text) {
		return false
	}
	written := bytes.TrimRight(l.Text, "\x00")
	err := json.NewDecoder(bytes.NewReader(written)).Decode(new(json.RawMessage))
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || json.Valid(written)
}

// Lines yields the lines of a file. An error is the file's, and comes last.
func Lines(path string) iter.Seq2[Line, error] {
	return func(yield func(Line, error) bool) {
		f, err := os.Open(path)
		if err != nil {
			yield(Line{}, err)
			return
		}
		defer f.Close()
		r := bufio.NewReaderSize(f, 1<<16)
		for number, offset := 1, int64(0); ; number++ {
			raw, err := r.ReadBytes('\n')
			if err != nil && !errors.Is(err, io.EOF) {
				yield(Line{}, err)
				return
			}
			text := trim(raw)
			skipped := cap(raw) - cap(text)
			l := Line{Path: path, Number: number, Text: text, Offset: offset + int64(skipped), unended: err != nil}
			if len(text) > 0 && !yield(l, nil) || l.unended {
				return
			}
			offset += int64(len(raw))
		}
	}
}

// trim drops outer space, and the byte order mark that some editors add.
func trim(data []byte) []byte { return bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\ufeff"))) }

// Records yields what parse makes of each line, or an error with the line's
// place. A missing file counts as an empty one.
func Records[T any](path string, parse func([]byte) (T, error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for l, err := range Lines(path) {
			var record T
			switch {
			case errors.Is(err, fs.ErrNotExist):
				return
			case err != nil:
			case l.Torn():
				err = l.Wrap(ErrTorn)
			default:
				record, err = parse(l.Text)
				err = l.Wrap(err)
			}
			if !yield(record, err) {
				return
			}
		}
	}
}

// Decode reads a record whose "format" is from 1 to newest. A newer one is
// refused before the rest is decoded, as that may have another shape.
func Decode(data []byte, newest int, v any) error {
	data = trim(data)
	var header struct{ Format int }
	if err := json.Unmarshal(data, &header); err != nil {
		return fmt.Errorf("not a JSON record (%w)", err)
	}
	switch {
	case header.Format > newest:
		return fmt.Errorf("format %d is newer than this memroll reads (%d); %w", header.Format, newest, ErrNewer)
	case header.Format < 1:
		return errors.New(`it has no "format"`)
	}
	return json.Unmarshal(data, v)
}

// DecodeAt is [Decode] for a record that may lack a format. Its errors are bad
// input, and begin with where: a path or a [Line].
func DecodeAt(where any, data []byte, newest int, v any) error {
	data = trim(data)
	var header struct{ Format int }
	if json.Unmarshal(data, &header) == nil && header.Format > newest {
		return Newer(where, header.Format, newest)
	}
	if err := json.Unmarshal(data, v); err != nil {
		return fault.Inputf("%s is damaged: %w", where, err)
	}
	return nil
}

// Newer returns the [ErrNewer] of a file or a line.
func Newer(where any, format, newest int) error {
	return fault.Inputf("%s has format %d, and this release reads format %d; use a newer release%.0w", where, format, newest, ErrNewer)
}

// Encode returns v as one line, with its newline.
func Encode(v any) ([]byte, error) {
	var buf bytes.Buffer
	e := json.NewEncoder(&buf)
	e.SetEscapeHTML(false)
	err := e.Encode(v)
	return buf.Bytes(), err
}

// AppendRecord is [Append] of v as one line.
func AppendRecord(path string, v any) error {
	line, err := Encode(v)
	if err != nil {
		return err
	}
	return Append(path, line)
}

// Append makes data durable at the end of a file, or leaves the file as it was.
func Append(path string, data []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err == nil {
		err = f.Sync()
	}
	if err != nil {
		_ = f.Truncate(info.Size())
		return err
	}
	if info.Size() == 0 {
		return atomicfile.SyncDir(filepath.Dir(path))
	}
	return nil
}

// Repair readies a file for appending: it drops a torn last line, and ends any
// other that lacks its newline. A missing file needs no repair.
func Repair(path string) error {
	var last Line
	for l, err := range Lines(path) {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err != nil {
			return err
		}
		last = l
	}
	switch {
	case last.Torn():
		return os.Truncate(path, last.Offset)
	case last.unended:
		return Append(path, []byte("\n"))
	}
	return nil
}
