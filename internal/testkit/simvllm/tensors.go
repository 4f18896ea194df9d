package simvllm

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// A tensor is one of a safetensors file. Its data is never changed in place.
type tensor struct {
	Type    string `json:"dtype"`
	Shape   []int  `json:"shape"`
	Offsets [2]int `json:"data_offsets"`
	data    []byte
}

func (t tensor) length() int {
	n := 1
	for _, size := range t.Shape {
		n *= size
	}
	return n
}

func readSafetensors(path string) (tensors map[string]tensor, metadata map[string]string, err error) {
	file, err := os.ReadFile(path)
	if err != nil {
		return nil, nil, err
	}
	if len(file) < 8 || binary.LittleEndian.Uint64(file) > uint64(len(file)-8) {
		return nil, nil, errors.New("the header is cut short")
	}
	end := 8 + binary.LittleEndian.Uint64(file)
	var extra struct {
		Metadata map[string]string `json:"__metadata__"`
	}
	if err := cmp.Or(json.Unmarshal(file[8:end], &tensors), json.Unmarshal(file[8:end], &extra)); err != nil {
		return nil, nil, err
	}
	delete(tensors, "__metadata__")
	for name, t := range tensors {
		if t.Offsets[1] > len(file[end:]) {
			return nil, nil, errors.New("the data is cut short")
		}
		t.data = file[end:][t.Offsets[0]:t.Offsets[1]]
		tensors[name] = t
	}
	return tensors, extra.Metadata, nil
}

// readTensors returns what can be read in a folder. Most tests' checkpoints are empty.
func readTensors(dir string) map[string]tensor {
	all := map[string]tensor{}
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if filepath.Ext(e.Name()) == ".safetensors" {
			tensors, _, _ := readSafetensors(filepath.Join(dir, e.Name()))
			maps.Copy(all, tensors)
		}
	}
	return all
}

// patched returns the tensors with the patch at path applied, or why vLLM would refuse it.
func patched(tensors map[string]tensor, path string) (map[string]tensor, error) {
	groups, metadata, err := readSafetensors(path)
	if err != nil {
		return nil, err
	}
	var entries []struct {
		Name         string
		Shape        []int
		Group, Count int
	}
	if metadata["format"] != "sparse_disk/1" || json.Unmarshal([]byte(metadata["patches"]), &entries) != nil {
		return nil, errors.New("this is not a patch in the format sparse_disk/1")
	}
	tensors = maps.Clone(tensors)
	used, seen := map[int]int{}, map[string]bool{}
	for _, e := range entries {
		indices, values := groups[fmt.Sprint(e.Group, ".indices")], groups[fmt.Sprint(e.Group, ".values")]
		t, known := tensors[e.Name]
		step := map[string]int{"I32": 4, "I64": 8}[indices.Type]
		switch {
		case !known || seen[e.Name]:
			return nil, fmt.Errorf("%s is not in the checkpoint, or is patched twice", e.Name)
		case t.Type != values.Type || !slices.Equal(t.Shape, e.Shape):
			return nil, fmt.Errorf("%s has another type or shape in the checkpoint", e.Name)
		case step == 0 || e.Count < 0 || indices.length() != values.length() || used[e.Group]+e.Count > values.length():
			return nil, fmt.Errorf("group %d does not fit its entries", e.Group)
		}
		t.data = slices.Clone(t.data)
		width, last := len(t.data)/max(t.length(), 1), -1
		for i := used[e.Group]; i < used[e.Group]+e.Count; i++ {
			var wide [8]byte
			copy(wide[:step], indices.data[i*step:])
			index := int(binary.LittleEndian.Uint64(wide[:]))
			if index <= last || index >= t.length() {
				return nil, fmt.Errorf("the indices of %s do not rise within its range", e.Name)
			}
			copy(t.data[index*width:][:width], values.data[i*width:])
			last = index
		}
		tensors[e.Name], seen[e.Name] = t, true
		used[e.Group] += e.Count
	}
	for group, count := range used {
		if count != groups[fmt.Sprint(group, ".values")].length() {
			return nil, fmt.Errorf("group %d does not fit its entries", group)
		}
	}
	return tensors, nil
}
