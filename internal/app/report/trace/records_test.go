package trace

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/memroll/memroll/internal/platform/fault"
)

func FuzzEachRecord(f *testing.F) {
	for _, seed := range []string{"\ufeff{\"format\":1,\"batch\":1}\r\n\n", `{"format":1,"ba`, `{"format":2}`, "{\"batch\":[]}\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, rest []byte) {
		path := filepath.Join(t.TempDir(), "f")
		if err := os.WriteFile(path, append([]byte("{\"batch\":7}\n"), rest...), 0o666); err != nil {
			t.Fatal(err)
		}
		var got []int
		err := EachRecord(t.Context(), path, func(r struct{ Batch int }) { got = append(got, r.Batch) })
		if err != nil && !fault.IsInput(err) || len(got) == 0 || got[0] != 7 || len(got) > 2+bytes.Count(rest, []byte("\n")) {
			t.Fatalf("got %v, %v", got, err)
		}
	})
}
