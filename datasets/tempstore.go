package datasets

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/gob"
	"fmt"
	"os"
)

// tempStore keeps text in a temporary file that has no name, so that it vanishes
// with the process however that ends. All puts come before flush, and all
// reads after it. It keeps the first error of writing. The zero value is ready for use.
type tempStore struct {
	file *os.File
	w    *bufio.Writer
	size int64
	err  error
}

// span is a run of bytes in a file.
type span struct {
	offset int64
	size   int32
}

func (s span) readFrom(f *os.File) ([]byte, error) {
	b := make([]byte, s.size)
	if _, err := f.ReadAt(b, s.offset); err != nil {
		return nil, fmt.Errorf("cannot read back a task's text: %w", err)
	}
	return b, nil
}

func (s *tempStore) put(b []byte) span {
	if s.file == nil && s.err == nil {
		s.file, s.err = os.CreateTemp("", "memroll-*")
		if s.err == nil {
			s.w, s.err = bufio.NewWriterSize(s.file, 1<<18), os.Remove(s.file.Name())
		}
	}
	if s.err == nil {
		_, s.err = s.w.Write(b)
	}
	at := span{s.size, int32(len(b))}
	s.size += int64(len(b))
	return at
}

func (s *tempStore) flush() error {
	if s.file != nil && s.err == nil {
		s.err = s.w.Flush()
	}
	return s.failure()
}

func (s *tempStore) failure() error {
	if s.err == nil {
		return nil
	}
	return fmt.Errorf("cannot keep the tasks' text in a temporary file: %w; set TMPDIR to a folder with room for it", s.err)
}

// putValue is put for a value, such as a task.
func (s *tempStore) putValue(v any) span {
	var b bytes.Buffer
	s.err = cmp.Or(s.err, gob.NewEncoder(&b).Encode(v))
	return s.put(b.Bytes())
}

func (s *tempStore) getValue(at span, into any) error {
	b, err := at.readFrom(s.file)
	if err != nil {
		return err
	}
	return gob.NewDecoder(bytes.NewReader(b)).Decode(into)
}
