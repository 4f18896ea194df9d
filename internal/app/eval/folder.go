package eval

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/platform/atomicfile"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/filelock"
	"github.com/memroll/memroll/internal/platform/jsonl"
)

// The names in an evaluation's folder, which docs/reference/evaluation.md specifies.
const (
	ManifestFile  = "eval.json"
	SummaryFile   = "summary.json"
	ResultsFile   = "results.jsonl"
	QuestionsFile = "questions.jsonl"
	answersDir    = "answers"
	memoriesDir   = "memories"
	verdictsFile  = "verdicts.jsonl"
	lockFile      = "eval.lock"
)

// format is the version of every file in the folder.
const format = 1

// folder is an evaluation's folder, locked. It must be closed.
type folder struct {
	dir      string
	lock     *flock.Flock
	created  bool
	log      *slog.Logger
	journals map[string]*journal // by path within the folder
}

// lockFolder creates or reopens an evaluation's folder. It refuses one that holds anything else.
func lockFolder(dir string, log *slog.Logger) (*folder, error) {
	entries, err := os.ReadDir(dir)
	f := &folder{dir: dir, log: log, created: errors.Is(err, fs.ErrNotExist), journals: map[string]*journal{}}
	if err != nil && !f.created {
		return nil, fault.Inputf("cannot use --out: %w", err)
	}
	err = CheckFormat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() != lockFile && e.Name()[0] != '.' }) {
			return nil, fault.Inputf("%s holds files that are not an evaluation's; choose another --out", dir)
		}
	case err != nil:
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, fault.Inputf("cannot use --out: %w", err)
	}
	f.lock = filelock.New(f.path(lockFile))
	if ok, err := f.lock.TryLock(); err != nil {
		return nil, fault.Inputf("cannot use --out: %w", err)
	} else if !ok {
		return nil, fault.Inputf("%s is in use by another evaluation; wait for it, or choose another --out", dir)
	}
	for _, pattern := range []string{".*", memoriesDir + "/*/.*"} {
		hidden, _ := fs.Glob(os.DirFS(dir), pattern) // the patterns are sound
		for _, name := range hidden {
			// A partial memory may have SQLite's journal beside it.
			if atomicfile.IsPartial(strings.TrimSuffix(filepath.Base(name), "-journal")) {
				_ = os.Remove(f.path(name))
			}
		}
	}
	if exists(f.path(ManifestFile)) {
		return f, nil
	}
	if err := atomicfile.WriteJSON(f.path(ManifestFile), map[string]any{"format": format, "added_settings": config.Added()}); err != nil {
		return nil, errors.Join(err, f.close())
	}
	return f, nil
}

// close frees the folder. One that got no work is left as it was found.
func (f *folder) close() error {
	var errs []error
	for _, j := range f.journals {
		errs = append(errs, j.close())
	}
	if entries, err := os.ReadDir(f.dir); err == nil && f.created && len(entries) <= 2 {
		_, _, _ = os.Remove(f.path(ManifestFile)), os.Remove(f.path(lockFile)), os.Remove(f.dir)
	}
	return errors.Join(append(errs, f.lock.Close())...)
}

func (f *folder) path(name string) string { return filepath.Join(f.dir, name) }

func (f *folder) journal(name string) (*journal, error) {
	if j := f.journals[name]; j != nil {
		return j, nil
	}
	if err := os.MkdirAll(filepath.Dir(f.path(name)), 0o777); err != nil {
		return nil, err
	}
	j, err := openJournal(f.path(name), f.log)
	if err == nil {
		f.journals[name] = j
	}
	return j, err
}

// open returns the stem in dir of what is made under settings, and its journal, stem+records.
// The file stem+about says what the digest in the stem stands for.
//
// It adds the models' origins to settings. The first release recorded none, so
// they join the digest only if the plain one is on record for other origins.
func (f *folder) open(dir, about, records string, settings, origins map[string]string) (stem string, j *journal, err error) {
	stem = dir + "/" + digest(settings)[:16]
	var saved struct {
		Settings map[string]string `json:"settings"`
	}
	_ = readJSON(f.path(stem+about), &saved) // a new name has none
	taken := false
	for role, origin := range origins {
		key := "uses " + role + " from"
		was, recorded := saved.Settings[key]
		settings[key], taken = origin, taken || recorded && was != origin
	}
	if taken {
		stem = dir + "/" + digest(settings)[:16]
	}
	j, err = f.journal(stem + records)
	if err != nil {
		return "", nil, err
	}
	return stem, j, atomicfile.WriteJSON(f.path(stem+about), map[string]any{"format": format, "settings": settings})
}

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
