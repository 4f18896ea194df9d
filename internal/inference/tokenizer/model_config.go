package tokenizer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"

	"github.com/memroll/memroll/internal/platform/fault"
)

const modelConfigFile = "config.json"

// ModelConfig returns the config.json of a model's folder or hub id. It asks the
// hub only if the Hugging Face cache lacks the file, and then only if download is set.
func ModelConfig(ctx context.Context, model string, download bool) ([]byte, error) {
	info, err := os.Stat(model)
	switch {
	case err == nil && info.IsDir():
		text, err := readFile(filepath.Join(model, modelConfigFile))
		if errors.Is(err, fs.ErrNotExist) {
			return nil, fault.Inputf("%s has no %s; give the folder of a whole model", model, modelConfigFile)
		}
		return text, fault.Input(err)
	case err == nil || !hubID.MatchString(model):
		return nil, fault.Inputf("the model %q is no folder or hub id; give a model's folder, or an id such as Qwen/Qwen3-8B", model)
	}
	h := hubFromEnv()
	h.offline = h.offline || !download
	return h.modelConfig(ctx, model)
}

func (h *hub) modelConfig(ctx context.Context, id string) ([]byte, error) {
	_, snapshot, _ := h.locate(id)
	if text, err := readFile(filepath.Join(snapshot, modelConfigFile)); err == nil {
		return text, nil
	}
	if h.offline {
		return nil, fault.Inputf("the model %s is no folder and is not in %s; unset HF_HUB_OFFLINE, or give a folder with its %s", id, h.cache, modelConfigFile)
	}
	if err := h.checkEndpoint(); err != nil {
		return nil, err
	}
	reply, err := h.request(ctx, http.MethodGet, id, "main", modelConfigFile, hubTries)
	switch status, _ := errors.AsType[statusError](err); {
	case err == nil:
		return reply.body, nil
	case status == http.StatusUnauthorized || status == http.StatusForbidden || status == http.StatusNotFound:
		return nil, fault.Inputf("the model %s is no folder, and for its %s %w; check the name, and set HF_TOKEN if it is gated or private", id, modelConfigFile, err)
	}
	return nil, fmt.Errorf("cannot download the %s of %s: %w; check the network and HF_ENDPOINT, or give a folder with that file", modelConfigFile, id, err)
}
