package runfolder

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"

	"github.com/memroll/memroll/internal/platform/atomicfile"
)

// A line is one line of a JSON Lines file.
type line struct {
	number int
	offset int64
	text   []byte
	// ended is false for a last line with no newline.
	ended bool
}

// torn reports whether l is what an interrupted append leaves: the start of one
// record, perhaps followed by zeros. Anything else may hold whole records.
func (l line) torn() bool {
	if l.ended || json.Valid(l.text) {
		return false
	}
	written := bytes.TrimRight(l.text, "\x00")
	err := json.NewDecoder(bytes.NewReader(written)).Decode(new(json.RawMessage))
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || json.Valid(written)
}

// lines yields the lines of path that are not blank.
func lines(path string) iter.Seq2[line, error] {
	return func(yield func(line, error) bool) {
		f, err := os.Open(path)
		if err != nil {
			yield(line{}, fileError(path, err))
			return
		}
		defer f.Close()
		r := bufio.NewReaderSize(f, 1<<16)
		for number, offset := 1, int64(0); ; number++ {
			raw, err := r.ReadBytes('\n')
			if err != nil && !errors.Is(err, io.EOF) {
				yield(line{}, fileError(path, err))
				return
			}
			l := line{number, offset, trimJSON(raw), err == nil}
			if (len(l.text) > 0 && !yield(l, nil)) || !l.ended {
				return
			}
			offset += int64(len(raw))
		}
	}
}

// trimJSON drops outer space, and the byte order mark that some editors add.
func trimJSON(data []byte) []byte { return bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\ufeff"))) }

// decode reads one versioned JSON record into v.
func decode(data []byte, v any) error {
	var header struct {
		Format int `json:"format"`
	}
	if err := json.Unmarshal(data, &header); err != nil {
		return fmt.Errorf("not a JSON record (%w)", err)
	}
	if err := checkFormat(header.Format); err != nil {
		return err
	}
	return json.Unmarshal(data, v)
}

// encode returns v as one line of JSON, with its newline.
func encode(v any) ([]byte, error) {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	err := enc.Encode(v)
	return buf.Bytes(), err
}

// appendLine makes data durable at the end of path, or leaves path as it was.
func appendLine(path string, data []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if _, err = f.Write(data); err == nil {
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

// mendTail readies path for appending: it drops a torn last line, and ends a
// whole one that lacks its newline.
func mendTail(path string) error {
	last := line{ended: true}
	for l, err := range lines(path) {
		if err != nil {
			return ignoreMissing(err)
		}
		last = l
	}
	switch {
	case last.torn():
		return os.Truncate(path, last.offset)
	case !last.ended:
		return appendLine(path, []byte("\n"))
	}
	return nil
}
