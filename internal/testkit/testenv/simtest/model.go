package simtest

import (
	"encoding/binary"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// SaveTensors writes a safetensors file in which each tensor is one byte of that value.
func SaveTensors(t testing.TB, path string, value byte, names ...string) {
	t.Helper()
	header := map[string]any{"__metadata__": map[string]string{"format": "pt"}}
	for i, name := range names {
		header[name] = map[string]any{"dtype": "U8", "shape": []int{1}, "data_offsets": []int{i, i + 1}}
	}
	text, err := json.Marshal(header)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o777)
	}
	if err == nil {
		size := binary.LittleEndian.AppendUint64(nil, uint64(len(text)))
		err = os.WriteFile(path, slices.Concat(size, text, slices.Repeat([]byte{value}, len(names))), 0o666)
	}
	if err != nil {
		t.Fatal(err)
	}
}
