package wire

import (
	"encoding/json"
	"fmt"
	"maps"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/hooks"
	"github.com/memroll/memroll/internal/runfolder"
)

// FailFast makes a reward server's outage an error at once, for a command that has no GPUs at stake.
func (h *Hooks) FailFast() {
	if server, ok := h.Function.(*hooks.Server); ok {
		server.FailFast = true
	}
}

// ReplaceFunction makes m say that h's function gave the run's rewards, or that none
// did. h was opened from c, and has no class: the run's own stays on record.
func (h *Hooks) ReplaceFunction(m *runfolder.Manifest, c *config.Config) error {
	m.Metadata.Function = h.FunctionMark()
	maps.DeleteFunc(m.Pinned, func(name, _ string) bool { return isFunctionPin(name) })
	maps.Copy(m.Pinned, h.pins())
	if m.Files[TrainedWithFile] == nil {
		return nil
	}
	var record TrainedWith
	if err := json.Unmarshal(m.Files[TrainedWithFile], &record); err != nil {
		return fmt.Errorf("%s: %w", TrainedWithFile, err)
	}
	code := h.describe(c)
	if class, ok := record.Hooks[ClassKey]; ok {
		code[ClassKey] = class
	}
	record.Hooks = code
	text, err := json.MarshalIndent(record, "", "  ")
	m.Files[TrainedWithFile] = append(text, '\n')
	return err
}
