// Package simtest sets up the runs of tests against simulated model servers.
package simtest

import (
	"encoding/binary"
	"encoding/json"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv"
)

// Serve runs a server with the tests' tokenizer on loopback until the test ends.
func Serve(t testing.TB, o simvllm.Options) (*simvllm.Server, *httptest.Server) {
	o.Tokenizer = tokenizertest.New(t)
	sim := simvllm.New(o)
	server := httptest.NewServer(sim)
	t.Cleanup(server.Close)
	return sim, server
}

// BriefTemplates returns a folder for env.templates whose prompts have only what
// the scripted policies read. A step costs by its tokens, and in the tests'
// tokenizer nearly all of those are the built-in instructions.
func BriefTemplates(t testing.TB) string {
	t.Helper()
	const memory = "\n{{.Scratchpad}}{{range .Entries}}\nMemory {{.Number}}: {{.Text}}{{end}}"
	return testenv.Folder(t, map[string]string{
		"read.tmpl":   "# Actions{{range .Questions}}\n{{.Number}}. {{.Text}}{{end}}\n{{.Chunk}}" + memory,
		"answer.tmpl": "# Actions\n# Question\n{{.Question}}" + memory,
	})
}

// SaveTensors writes a safetensors file in which each tensor is one byte of that value.
func SaveTensors(t testing.TB, path string, value byte, names ...string) {
	t.Helper()
	header := map[string]any{"__metadata__": map[string]string{"format": "pt"}}
	for i, name := range names {
		header[name] = map[string]any{"dtype": "U8", "shape": []int{1}, "data_offsets": []int{i, i + 1}}
	}
	save(t, path, header, slices.Repeat([]byte{value}, len(names)))
}

// SaveVersion writes a version's checkpoint and its patch into a run's folder, and
// returns its tensors: "often" changes with each version, and "seldom" with every other.
func SaveVersion(t testing.TB, run string, version int) map[string][]byte {
	t.Helper()
	tensors := map[string][]byte{"often": {byte(version)}, "seldom": {byte(version / 2)}}
	var entries []map[string]any
	var values []byte
	for name, value := range tensors {
		SaveTensors(t, filepath.Join(run, runfolder.CheckpointName(version), name+".safetensors"), value[0], name)
		if name == "often" || version%2 == 0 {
			entries = append(entries, map[string]any{"name": name, "shape": []int{1}, "group": 0, "count": 1})
			values = append(values, value...)
		}
	}
	list, err := json.Marshal(entries)
	testenv.Must(t, err)
	n := len(values)
	save(t, filepath.Join(run, "patches", llm.PatchName(int64(version))), map[string]any{
		"__metadata__": map[string]string{"format": "sparse_disk/1", "patches": string(list)},
		"0.indices":    map[string]any{"dtype": "I32", "shape": []int{n}, "data_offsets": []int{0, 4 * n}},
		"0.values":     map[string]any{"dtype": "U8", "shape": []int{n}, "data_offsets": []int{4 * n, 5 * n}},
	}, append(make([]byte, 4*n), values...))
	return tensors
}

func save(t testing.TB, path string, header map[string]any, data []byte) {
	t.Helper()
	text, err := json.Marshal(header)
	testenv.Must(t, err)
	testenv.Must(t, os.MkdirAll(filepath.Dir(path), 0o777))
	size := binary.LittleEndian.AppendUint64(nil, uint64(len(text)))
	testenv.Must(t, os.WriteFile(path, slices.Concat(size, text, data), 0o666))
}
