// Package reporttest reads a report's file back, for tests.
package reporttest

import (
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"testing"
)

var block = regexp.MustCompile(`<script type="application/gzip">([^<]*)</script>`)

// Block decodes the nth data block of the report at path: 0 is the page, and
// the others are its groups.
func Block[T any](t testing.TB, path string, n int) (v T) {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	blocks := block.FindAllSubmatch(text, n+1)
	if len(blocks) <= n {
		t.Fatalf("%s has no block %d", path, n)
	}
	r, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(string(blocks[n][1]))))
	if err == nil {
		err = json.NewDecoder(r).Decode(&v)
	}
	if err != nil {
		t.Fatal(err)
	}
	return v
}
