package runfolder

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/memroll/memroll/internal/platform/atomicfile"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/jsonl"
	"github.com/memroll/memroll/trainer_bridge"
)

// Manifest says what a run is. A resume must keep GroupsPerBatch, Metadata and
// Pinned; Config and Files are rewritten by each accepted [Open].
type Manifest struct {
	GroupsPerBatch int
	Metadata       trainer_bridge.Metadata
	// Pinned maps the name of a setting to its value.
	Pinned map[string]string
	// Config is the content of config.yaml.
	Config []byte
	// Files are further files to keep, such as "templates/read.tmpl".
	Files map[string][]byte
	// AddedSettings are those that releases had added when the run began. A resume keeps them.
	AddedSettings []string
	// Scoring is set only for a folder that will take groups scored by earlier rules.
	Scoring Scoring
	// Stages take the starts and ends that the folder has, as long as they agree with those.
	Stages Stages
}

// storedManifest is run.json.
type storedManifest struct {
	Format         int                     `json:"format"`
	GroupsPerBatch int                     `json:"groups_per_batch"`
	Metadata       trainer_bridge.Metadata `json:"metadata"`
	Pinned         map[string]string       `json:"pinned,omitempty"`
	Files          []string                `json:"files,omitempty"`
	AddedSettings  []string                `json:"added_settings,omitempty"`
	Scoring        Scoring                 `json:"scoring"`
}

func (m Manifest) stored() storedManifest {
	return storedManifest{format, m.GroupsPerBatch, m.Metadata, m.Pinned, slices.Sorted(maps.Keys(m.Files)), m.AddedSettings, m.Scoring}
}

func (s storedManifest) check() error {
	if s.GroupsPerBatch < 1 {
		return fmt.Errorf("groups per batch is %d; it must be at least 1", s.GroupsPerBatch)
	}
	for _, name := range s.Files {
		if !filepath.IsLocal(name) || reserved(name) {
			return fmt.Errorf("%q cannot be kept in a run folder", name)
		}
	}
	return s.Scoring.check()
}

// readManifest's error wraps fs.ErrNotExist if there is no run.json.
func readManifest(dir string) (storedManifest, error) {
	path := filepath.Join(dir, ManifestFile)
	var s storedManifest
	data, err := os.ReadFile(path)
	if err == nil {
		err = jsonl.Decode(data, format, &s)
	}
	if err == nil {
		err = s.check()
	}
	if err != nil {
		return s, fault.Input(fileError(path, err))
	}
	return s, nil
}

// writeManifest writes run.json first, as that is what makes dir a run folder.
func writeManifest(dir string, m Manifest, old storedManifest) error {
	for _, name := range old.Files {
		if _, kept := m.Files[name]; !kept {
			path := filepath.Join(dir, name)
			if err := ignoreMissing(os.Remove(path)); err != nil {
				return err
			}
			_ = os.Remove(filepath.Dir(path)) // succeeds only if it is now empty
		}
	}
	if err := atomicfile.WriteJSON(filepath.Join(dir, ManifestFile), m.stored()); err != nil {
		return err
	}
	for _, s := range []series{batchFiles, taskFiles, pendingFiles} {
		if err := os.MkdirAll(filepath.Join(dir, s.dir), 0o777); err != nil {
			return err
		}
	}
	for name, data := range m.Files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return err
		}
		if err := atomicfile.WriteBytes(path, data); err != nil {
			return err
		}
	}
	// A trainer starts when config.yaml appears, so it comes last.
	return atomicfile.WriteBytes(filepath.Join(dir, ConfigFile), m.Config)
}

// changes describes each setting that a resume must keep and that differs.
func changes(old, now storedManifest) []string {
	var found []string
	named := map[[2]string]bool{}
	for _, c := range differences(old.Pinned, now.Pinned) {
		found = append(found, c.String())
		named[[2]string{c.old, c.now}] = true
	}
	// Most metadata is pinned too, under the name by which the user sets it.
	for _, c := range differences(old.fixed(), now.fixed()) {
		if !named[[2]string{c.old, c.now}] {
			found = append(found, c.String())
		}
	}
	return found
}

func (s storedManifest) fixed() map[string]string {
	values := s.Metadata.Values()
	values["groups_per_batch"] = strconv.Itoa(s.GroupsPerBatch)
	return values
}

// A change holds a setting's two values, ready to print.
type change struct{ name, old, now string }

func (c change) String() string { return fmt.Sprintf("%s was %s and is now %s", c.name, c.old, c.now) }

func differences(old, now map[string]string) []change {
	show := func(values map[string]string, name string) string {
		v, ok := values[name]
		if !ok {
			return "not set"
		}
		return strconv.Quote(string([]rune(v))) // as it comes back from JSON, if it is not UTF-8
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(old)), maps.Keys(now))
	slices.Sort(names)
	var found []change
	for _, name := range slices.Compact(names) {
		if c := (change{name, show(old, name), show(now, name)}); c.old != c.now {
			found = append(found, c)
		}
	}
	return found
}

// checkClaimable refuses a folder in which a new run could harm or mix with
// what is there.
func checkClaimable(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return fault.Input(fileError(dir, err))
	}
	if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == ManifestFile }) {
		_, err := readManifest(dir)
		return err
	}
	// A trainer may have been started first, and a volume may be mounted here.
	harmless := []string{lockFile, "trainer.lock", statusFile, "logs", "lost+found", ".DS_Store"}
	for _, e := range entries {
		if !slices.Contains(harmless, e.Name()) && !atomicfile.IsPartial(e.Name()) {
			return fault.Inputf("%s is not a run folder (it has no %s) and is not empty (it has %s); choose a new or empty folder",
				dir, ManifestFile, e.Name())
		}
	}
	return nil
}

// CheckFree refuses a folder that is another's, or in use, before any server is
// touched or started for it. [Open] checks again.
func CheckFree(dir string) error {
	if InUse(dir) {
		return fault.Inputf("%s is in use by another run; wait for it, or choose another --out", dir)
	}
	return checkClaimable(dir)
}
