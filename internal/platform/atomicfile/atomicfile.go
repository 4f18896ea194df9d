// Package atomicfile makes a file appear under its name only when it is whole
// and on disk.
package atomicfile

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
)

const partialSuffix = ".partial"

// Write calls fill with a hidden file beside path, then syncs it, renames it
// to path and syncs the folder. If anything fails, path is as it was. An error
// from fill is returned as it is.
func Write(path string, fill func(io.Writer) error) (err error) {
	dir, name := filepath.Split(path)
	partial := filepath.Join(dir, fmt.Sprintf(".%s.%08x%s", name, rand.Uint32(), partialSuffix))
	f, err := os.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return cannotWrite(path, err)
	}
	defer func() {
		if err != nil {
			_ = f.Close()
			_ = os.Remove(partial)
		}
	}()
	w := bufio.NewWriterSize(f, 1<<16)
	if err := fill(w); err != nil {
		return err
	}
	for _, step := range []func() error{w.Flush, f.Sync, f.Close} {
		if err := step(); err != nil {
			return cannotWrite(path, err)
		}
	}
	if err := os.Rename(partial, path); err != nil {
		return cannotWrite(path, err)
	}
	return SyncDir(filepath.Dir(path))
}

// WriteBytes is [Write] for content that is already in memory.
func WriteBytes(path string, data []byte) error {
	return Write(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// WriteJSON is [Write] for v as indented JSON.
func WriteJSON(path string, v any) error {
	return Write(path, func(w io.Writer) error {
		e := json.NewEncoder(w)
		e.SetEscapeHTML(false)
		e.SetIndent("", "  ")
		if err := e.Encode(v); err != nil {
			return cannotWrite(path, err)
		}
		return nil
	})
}

// SyncDir makes the names in dir durable.
func SyncDir(dir string) error {
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}

// IsPartial reports whether name is that of a file that [Write] has not finished.
func IsPartial(name string) bool {
	return strings.HasPrefix(name, ".") && strings.HasSuffix(name, partialSuffix)
}

// cannotWrite names the file that the caller asked for, not the hidden one.
func cannotWrite(path string, err error) error {
	if pe, ok := errors.AsType[*fs.PathError](err); ok {
		err = pe.Err
	} else if le, ok := errors.AsType[*os.LinkError](err); ok {
		err = le.Err
	}
	return fmt.Errorf("cannot write %s: %w", path, err)
}
