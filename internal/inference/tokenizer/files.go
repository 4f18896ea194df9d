package tokenizer

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/memroll/memroll/internal/platform/fault"
)

const (
	tokenizerFile     = "tokenizer.json"
	configFile        = "tokenizer_config.json"
	specialTokensFile = "special_tokens_map.json"
	chatTemplateFile  = "chat_template.jinja"
)

// Files is a tokenizer as it is stored. Only Tokenizer is required.
type Files struct {
	Source        string `json:"source,omitempty"`         // where they came from, for messages
	Tokenizer     []byte `json:"tokenizer"`                // tokenizer.json, gzipped or not
	Config        []byte `json:"config,omitempty"`         // tokenizer_config.json
	SpecialTokens []byte `json:"special_tokens,omitempty"` // special_tokens_map.json
	ChatTemplate  []byte `json:"chat_template,omitempty"`  // chat_template.jinja, which beats the config's
}

// optional returns the other fields than Tokenizer, by file name.
func (f *Files) optional() map[string]*[]byte {
	return map[string]*[]byte{configFile: &f.Config, specialTokensFile: &f.SpecialTokens, chatTemplateFile: &f.ChatTemplate}
}

var hubID = regexp.MustCompile(`^(\w[\w.-]*/)?\w[\w.-]*$`)

// Fetch reads a tokenizer's files from a folder, from the path of a
// tokenizer.json and the files beside it, or from a model on the Hugging Face
// hub. A path that exists beats a model of that name.
func Fetch(ctx context.Context, source string) (files Files, err error) {
	info, err := os.Stat(source)
	switch {
	case source == "":
		err = fault.Inputf("no tokenizer is set; give a model's folder or its hub id")
	case err == nil && info.IsDir():
		files, err = readFolder(source)
	case err == nil && filepath.Base(source) == configFile:
		files, err = readFolder(filepath.Dir(source))
	case err == nil:
		files, err = readFiles(source)
	case !errors.Is(err, fs.ErrNotExist):
		err = fault.Inputf("cannot read the tokenizer: %w", err)
	case !hubID.MatchString(source) || strings.HasSuffix(strings.TrimSuffix(source, ".gz"), ".json"):
		err = fault.Inputf("tokenizer %q is no file, folder or hub id; give a model's folder, or an id such as Qwen/Qwen3-8B", source)
	default:
		files, err = hubFromEnv().fetch(ctx, source)
	}
	if err != nil {
		return Files{}, err
	}
	files.Source = source
	return files, nil
}

func readFolder(dir string) (Files, error) {
	for _, name := range []string{tokenizerFile, tokenizerFile + ".gz"} {
		if _, err := os.Stat(filepath.Join(dir, name)); !errors.Is(err, fs.ErrNotExist) {
			return readFiles(filepath.Join(dir, name))
		}
	}
	return Files{}, fault.Inputf("tokenizer %s: the folder has no %s; transformers' save_pretrained writes one", dir, tokenizerFile)
}

func readFiles(path string) (files Files, err error) {
	files.Tokenizer, err = readFile(path)
	if err != nil {
		return Files{}, fault.Inputf("cannot read the tokenizer: %w", err)
	}
	for name, field := range files.optional() {
		beside := filepath.Join(filepath.Dir(path), name)
		*field, err = readFile(beside)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return Files{}, fault.Inputf("cannot read the tokenizer: %w", err)
		}
		if err == nil && len(*field) == 0 {
			return Files{}, fault.Inputf("%s is empty; copy or download it again", beside)
		}
	}
	return files, nil
}

func readFile(path string) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && info.Size() > maxFileBytes {
		return nil, &fs.PathError{Op: "read", Path: path, Err: errTooLarge}
	}
	return os.ReadFile(path)
}
