package doctor

import (
	"encoding/json"
	"io"

	"github.com/memroll/memroll/internal/inference/probe"
)

// Print writes a line for each check.
func (r Report) Print(w io.Writer) error { return probe.Print(w, r.Checks) }

// MarshalJSON gives the checks, and whether all passed.
func (r Report) MarshalJSON() ([]byte, error) {
	return json.Marshal(map[string]any{"ok": r.Err == nil, "checks": r.Checks})
}
