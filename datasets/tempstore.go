package datasets

import (
	"bufio"
	"fmt"
	"os"
)

// tempStore keeps text in a temporary file that has no name, so that it vanishes
// with the process however that ends. All puts come before flush, and all
// reads after it. The zero value is ready for use.
type tempStore struct {
	file *os.File
	w    *bufio.Writer
	size int64
}

// span is a run of bytes in a file.
type span struct {
	offset int64
	size   int32
}

func (s span) readFrom(f *os.File) ([]byte, error) {
	b := make([]byte, s.size)
	_, err := f.ReadAt(b, s.offset)
	return b, err
}

func (s *tempStore) put(b []byte) (span, error) {
	if s.file == nil {
		f, err := os.CreateTemp("", "memroll-*")
		if err != nil {
			return span{}, cannotStore(err)
		}
		s.file, s.w = f, bufio.NewWriterSize(f, 1<<18)
		if err := os.Remove(f.Name()); err != nil {
			return span{}, cannotStore(err)
		}
	}
	at := span{s.size, int32(len(b))}
	s.size += int64(len(b))
	_, err := s.w.Write(b)
	return at, cannotStore(err)
}

func (s *tempStore) flush() error {
	if s.file == nil {
		return nil
	}
	return cannotStore(s.w.Flush())
}

func (s *tempStore) get(at span) ([]byte, error) {
	b, err := at.readFrom(s.file)
	if err != nil {
		return nil, fmt.Errorf("cannot read back a task's text: %w", err)
	}
	return b, nil
}

func (s *tempStore) close() error {
	if s.file == nil {
		return nil
	}
	return s.file.Close()
}

func cannotStore(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot keep the tasks' text in a temporary file: %w; set TMPDIR to a folder with room for it", err)
}
