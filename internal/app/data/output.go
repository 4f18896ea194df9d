package data

import (
	"cmp"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/platform/atomicfile"
	"github.com/memroll/memroll/internal/platform/fault"
)

// checkOut refuses an output before any time is spent on the inputs, which messages call by name.
func checkOut(out, name string, inputs ...string) error {
	ext := strings.ToLower(filepath.Ext(out))
	info, err := os.Stat(out)
	switch {
	case out == "" || out == "-":
		return fault.Inputf("name the task file to write with --out")
	case ext == ".gz" || ext == ".zst" || ext == ".parquet":
		return fault.Inputf("--out %s would hold plain JSON Lines, not %s; end its name with .jsonl", out, ext)
	case err == nil && !info.Mode().IsRegular() || os.IsPathSeparator(out[len(out)-1]):
		// The file is renamed into place, which would replace a device or a pipe.
		return fault.Inputf("--out %s is not an ordinary file; name one, such as tasks.jsonl", out)
	case slices.ContainsFunc(inputs, func(input string) bool { return overwrites(out, input) }):
		return fault.Inputf("--out %s would replace or add to the %s; choose another place", out, name)
	}
	return nil
}

// overwrites reports whether out is one of input's files under any name, or
// would be taken for one of its shards.
func overwrites(out, input string) bool {
	same := func(a, b string) bool {
		x, errX := os.Stat(a)
		y, errY := os.Stat(b)
		return cmp.Or(errX, errY) == nil && os.SameFile(x, y)
	}
	shards, _ := filepath.Glob(input)
	for _, file := range append(shards, input) {
		if same(out, file) || same(filepath.Dir(out), file) {
			return true
		}
	}
	return false
}

// writeOut writes out whole or not at all, and makes its folder if need be.
func writeOut(out string, fill func(io.Writer) error) error {
	if err := os.MkdirAll(filepath.Dir(out), 0o777); err != nil {
		return fault.Inputf("cannot write %s: %w", out, err)
	}
	return atomicfile.Write(out, fill)
}
