package command

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/memroll/memroll/internal/config"
)

// keepOlder lets the command that began a folder go on with it, though a preset
// now sets something that did not exist then. Such a setting keeps its default,
// which is what happened before it existed, unless it is given by name.
func keepOlder(c *config.Config, dir string, given []string, notes io.Writer) {
	known, begun := settingsKnownTo(dir)
	if !begun {
		return
	}
	defaults := config.Default()
	for _, key := range config.Added() {
		if !slices.Contains(known, key) && !slices.Contains(given, key) && c.Take(&defaults, key) {
			fmt.Fprintf(notes, "%s is older than the setting %s, so it goes on with %[2]s=%s\n", dir, key, c.Values(key)[key])
		}
	}
}

// settingsKnownTo returns [config.Added] as it was when a run or an evaluation
// began in dir. What is wrong with a folder is for the code that opens it to say.
func settingsKnownTo(dir string) (known []string, begun bool) {
	for _, name := range []string{"run.json", "eval.json"} {
		var manifest struct {
			Known []string `json:"added_settings"`
		}
		text, err := os.ReadFile(filepath.Join(dir, name))
		if dir != "" && err == nil && json.Unmarshal(text, &manifest) == nil {
			return manifest.Known, true
		}
	}
	return nil, false
}
