package weights

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/platform/fault"
)

// tensor is an entry in the header of a safetensors file.
type tensor struct {
	Type    string   `json:"dtype"`
	Shape   []int64  `json:"shape"`
	Offsets [2]int64 `json:"data_offsets"`

	name, file string
	data       int64 // where the file's offsets count from
}

// wrappers are the parts of a name that depend on the class which saved the model.
var wrappers = regexp.MustCompile(`^((model|language_model|transformer)\.)+`)

// tensorsOf lists the tensors of a model's folder, or of a hub id in the
// Hugging Face cache, by their names without wrappers. It returns nil if there
// are none or a header cannot be read, which a server finds out by itself.
func tensorsOf(place string) map[string]tensor {
	if place == "" {
		return nil
	}
	entries, err := os.ReadDir(place)
	if err != nil {
		place, _ = tokenizer.CachedFolder(place)
		entries, _ = os.ReadDir(place)
	}
	var all map[string]tensor
	for _, e := range entries {
		if filepath.Ext(e.Name()) != ".safetensors" || e.Name()[0] == '.' {
			continue
		}
		file := filepath.Join(place, e.Name())
		header, data, err := readHeader(file)
		if err != nil {
			return nil
		}
		if all == nil {
			all = map[string]tensor{}
		}
		for name, t := range header {
			t.name, t.file, t.data = name, file, data
			all[wrappers.ReplaceAllString(name, "")] = t
		}
	}
	return all
}

func readHeader(path string) (header map[string]tensor, data int64, err error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, 0, err
	}
	defer f.Close()
	var size uint64
	if err := binary.Read(f, binary.LittleEndian, &size); err != nil {
		return nil, 0, err
	}
	length := int64(min(size, 100<<20)) // the format's own limit
	err = json.NewDecoder(io.LimitReader(f, length)).Decode(&header)
	delete(header, "__metadata__")
	return header, 8 + length, err
}

// head returns the tensor's first bytes, or nil.
func (t tensor) head() []byte {
	f, err := os.Open(t.file)
	if err != nil {
		return nil
	}
	defer f.Close()
	b := make([]byte, max(min(t.Offsets[1]-t.Offsets[0], 16<<10), 0))
	if _, err := f.ReadAt(b, t.data+t.Offsets[0]); err != nil {
		return nil
	}
	return b
}

// Fingerprint names a model, a folder or a hub id, by the start of every
// tensor. It is "" if the model cannot be seen from here. Run folders hold it,
// so what is hashed must never change.
func Fingerprint(place string) string {
	tensors, h := tensorsOf(place), sha256.New()
	if tensors == nil {
		return ""
	}
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		fmt.Fprintf(h, "%s %x\n", name, tensors[name].head())
	}
	return fmt.Sprintf("%.6x", h.Sum(nil))
}

// Differ reports whether two models, each a folder or a hub id, have other
// weights, going by the start of every tensor. That is not known if either
// cannot be seen from here, or if they are stored in other types.
func Differ(a, b string) (differ, known bool) {
	others := tensorsOf(b)
	for name, t := range tensorsOf(a) {
		other, ok := others[name]
		switch {
		case !ok:
		case t.Type != other.Type:
			return false, false
		default:
			known = true
			differ = differ || !slices.Equal(t.Shape, other.Shape) || !bytes.Equal(t.head(), other.head())
		}
	}
	return differ, known
}

var (
	layerNumber = regexp.MustCompile(`^(?:layers|h)\.(\d+)\.`)
	// A published model may have tensors that writing text does not need: other
	// senses, a draft head, and buffers that are computed anew.
	spare = regexp.MustCompile(`^(vis|audio|multi_modal|embed_(vision|audio)|mtp)|inv_freq$|masked_bias$|\b(attn|attention)\.bias$`)
)

// checkWhole refuses a folder of full weights that lacks tensors. vLLM would
// reload it with status 200, and keep old values in their place. base is the
// model that the servers were started with.
func checkWhole(dir, base string) error {
	var config struct {
		Layers int   `json:"num_hidden_layers"`
		Tied   *bool `json:"tie_word_embeddings"`
	}
	var index struct {
		Files map[string]string `json:"weight_map"`
	}
	readIfPresent(filepath.Join(dir, "config.json"), &config)
	readIfPresent(filepath.Join(dir, "model.safetensors.index.json"), &index)
	have := tensorsOf(dir)
	if have == nil {
		return nil
	}
	layerOf := func(name string) int {
		match := layerNumber.FindStringSubmatch(name)
		if match == nil {
			return -1
		}
		n, _ := strconv.Atoi(match[1])
		return n
	}
	needed := func(name string) bool {
		tied := name == "lm_head.weight" && (config.Tied == nil || *config.Tied)
		return !tied && !spare.MatchString(name) && (config.Layers == 0 || layerOf(name) < config.Layers)
	}

	wanted, layers, renamed := tensorsOf(base), map[int]bool{}, false
	for name := range have {
		_, known := wanted[name]
		layers[layerOf(name)], renamed = true, renamed || !known && needed(name)
	}
	missing := map[string]bool{}
	want := func(name string) {
		bare := wrappers.ReplaceAllString(name, "")
		if _, ok := have[bare]; !ok && needed(bare) {
			missing[name] = true
		}
	}
	for name := range index.Files {
		want(name)
	}
	if !renamed { // another layout, such as fused experts, cannot be compared by name
		for _, t := range wanted {
			want(t.name)
		}
	}
	for n := 0; layers[0] && n < min(config.Layers, 1000) && len(missing) == 0; n++ {
		if !layers[n] {
			missing[fmt.Sprint("all of layer ", n)] = true
		}
	}
	if len(missing) == 0 {
		return nil
	}
	return fault.Inputf("%s lacks tensors, such as %.200s, and a server would keep old values in their place; copy or save the checkpoint again",
		dir, slices.Min(slices.Collect(maps.Keys(missing))))
}

func readIfPresent(path string, into any) {
	if data, err := os.ReadFile(path); err == nil {
		_ = json.Unmarshal(data, into) // what is damaged here, the server refuses
	}
}
