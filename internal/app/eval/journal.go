package eval

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/memroll/memroll/internal/platform/atomicfile"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/jsonl"
)

// syncEvery bounds what a power cut can lose; a killed process loses nothing.
const syncEvery = time.Second

// span is where a line lies in a file.
type span struct{ offset, length int64 }

// journal keeps finished work under keys, with only an index in memory. Of two
// lines with one key, the later counts. It is safe for concurrent use.
type journal struct {
	file *os.File

	mu     sync.Mutex
	size   int64
	index  map[xxh3.Uint128]span
	synced time.Time
}

type journalLine[T any] struct {
	Format int    `json:"format"`
	Key    string `json:"key"`
	Value  T      `json:"value"`
}

// openJournal passes over damaged lines: their work is simply done again.
func openJournal(path string, log *slog.Logger) (_ *journal, err error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			file.Close()
		}
	}()
	j := &journal{file: file, index: map[xxh3.Uint128]span{}, synced: time.Now()}
	damaged := 0
	for l, err := range jsonl.Lines(path) {
		if err != nil {
			return nil, err
		}
		var record journalLine[json.RawMessage]
		err := json.Unmarshal(l.Text, &record)
		switch {
		case record.Format > format:
			return nil, jsonl.Newer(l, record.Format, format)
		case err == nil && record.Format == format && bytes.HasPrefix(record.Value, []byte("{")):
			j.index[xxh3.HashString128(record.Key)] = span{l.Offset, int64(len(l.Text))}
		case !l.Torn():
			damaged++
		}
	}
	if damaged > 0 {
		log.Warn(fmt.Sprintf("%s has %d damaged line(s), whose work is done again", path, damaged))
	}
	if err := jsonl.Repair(path); err != nil {
		return nil, err
	}
	j.size, err = file.Seek(0, io.SeekEnd)
	return j, errors.Join(err, atomicfile.SyncDir(filepath.Dir(path)))
}

func (j *journal) find(key string) (span, bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	s, ok := j.index[xxh3.HashString128(key)]
	return s, ok
}

func (j *journal) has(key string) bool {
	_, ok := j.find(key)
	return ok
}

// get returns nil if the journal has nothing under key.
func get[T any](j *journal, key string) (*T, error) {
	s, ok := j.find(key)
	if !ok {
		return nil, nil
	}
	raw := make([]byte, s.length)
	if _, err := j.file.ReadAt(raw, s.offset); err != nil {
		return nil, err
	}
	var l journalLine[T]
	if err := json.Unmarshal(raw, &l); err != nil {
		return nil, fault.Inputf("%s: the line with the key %s is damaged (%w); remove it to do its work again", j.file.Name(), key, err)
	}
	return &l.Value, nil
}

func (j *journal) put(key string, value any) error {
	line, err := jsonl.Encode(journalLine[any]{format, key, value})
	if err != nil {
		return err
	}
	j.mu.Lock()
	if _, err := j.file.WriteAt(line, j.size); err != nil {
		_ = j.file.Truncate(j.size)
		j.mu.Unlock()
		return err
	}
	j.index[xxh3.HashString128(key)] = span{j.size, int64(len(line) - len("\n"))}
	j.size += int64(len(line))
	due := time.Since(j.synced) > syncEvery
	if due {
		j.synced = time.Now()
	}
	j.mu.Unlock()
	if due {
		return j.file.Sync()
	}
	return nil
}

func (j *journal) close() error { return errors.Join(j.file.Sync(), j.file.Close()) }

// digest names a value's content.
func digest(v any) string {
	h := xxh3.New()
	_ = json.NewEncoder(h).Encode(v) // only plain data is passed
	return fmt.Sprintf("%x", h.Sum128().Bytes())
}
