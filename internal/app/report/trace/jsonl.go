package trace

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"

	"github.com/memroll/memroll/internal/platform/fault"
)

// EachRecord calls visit with each sound record of a JSON Lines file of format 1,
// and names the first that is not. A last line that is half written is no fault.
func EachRecord[T any](ctx context.Context, path string, visit func(T)) error {
	var damage error
	err := eachLine(ctx, path, func(number int, _ int64, line []byte) error {
		var header struct{ Format int }
		var record T
		err := json.NewDecoder(bytes.NewReader(line)).Decode(&header)
		switch {
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF) && line[len(line)-1] != '\n':
			return nil
		case header.Format > 1:
			return fault.Inputf("%s:%d has format %d, and this release reads format 1; use a newer release", path, number, header.Format)
		}
		if err := json.Unmarshal(line, &record); err != nil {
			damage = cmp.Or(damage, fault.Inputf("%s:%d is damaged: %w", path, number, err))
		} else {
			visit(record)
		}
		return nil
	})
	return cmp.Or(err, damage)
}

func eachLine(ctx context.Context, path string, visit func(number int, offset int64, line []byte) error) error {
	f, err := os.Open(path)
	if err != nil {
		return fault.Input(err)
	}
	defer f.Close()
	lines, offset := bufio.NewReaderSize(f, 1<<16), int64(0)
	for number := 1; ctx.Err() == nil; number++ {
		raw, err := lines.ReadBytes('\n')
		if err != nil && !errors.Is(err, io.EOF) {
			return fault.Input(err)
		}
		line := bytes.TrimPrefix(raw, []byte("\ufeff"))
		offset += int64(len(raw))
		if failed := visit(number, offset-int64(len(line)), line); failed != nil || err != nil {
			return failed
		}
	}
	return ctx.Err()
}
