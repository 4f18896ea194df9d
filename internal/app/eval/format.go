package eval

import (
	"os"
	"path/filepath"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/jsonl"
)

// format is the version of every file in the folder.
const format = 1

// readJSON refuses a newer format before it decodes the rest, which may have another shape.
func readJSON(path string, v any) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return fault.Input(err)
	}
	return jsonl.DecodeAt(path, text, format, v)
}

// CheckFormat refuses a folder that is not an evaluation's which this release reads.
func CheckFormat(dir string) error {
	path := filepath.Join(dir, ManifestFile)
	var manifest struct{ Format int }
	if err := readJSON(path, &manifest); err != nil {
		return err
	} else if manifest.Format != format {
		return fault.Inputf("%s is not an evaluation's; name another folder", path)
	}
	return nil
}

// ReadSummary returns the summary of the finished evaluation in dir.
func ReadSummary(dir string) (s Summary, err error) {
	path := filepath.Join(dir, SummaryFile)
	if err := readJSON(path, &s); err != nil {
		return s, err
	} else if s.Format != format || len(s.Order) == 0 {
		return s, fault.Inputf("%s is not an evaluation's summary", path)
	}
	for _, name := range s.Order {
		if s.Systems[name] == nil {
			return s, fault.Inputf("%s is damaged: it lists the row %q, and has no scores for it", path, name)
		}
	}
	return s, nil
}
