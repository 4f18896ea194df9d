package tokenizer_test

import (
	"path/filepath"
	"testing"

	"github.com/memroll/memroll/internal/inference/tokenizer"
)

func TestEveryKindEqualsHuggingFace(t *testing.T) {
	texts := randomTexts(1, 600)
	for name, files := range kinds() {
		t.Run(name, func(t *testing.T) { equalsHuggingFace(t, files, texts) })
	}
}

func TestATrainedTokenizerEqualsHuggingFace(t *testing.T) {
	path := filepath.Join(t.TempDir(), "tokenizer.json")
	oracle[any](t, "train", object{"path": path, "texts": randomTexts(3, 500)})
	equalsHuggingFace(t, must(tokenizer.Fetch(t.Context(), path)), randomTexts(4, 600))
}
