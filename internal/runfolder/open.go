package runfolder

import (
	"fmt"
	"io"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gofrs/flock"

	"github.com/memroll/memroll/internal/platform/atomicfile"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/filelock"
	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/trainer_bridge"
)

// Open creates the run folder dir or resumes it, and holds its lock until
// [Run.Close]. A folder with finished groups refuses changed settings; one
// without starts afresh under them.
func Open(dir string, m Manifest) (_ *Run, err error) {
	if err := m.stored().check(); err != nil {
		return nil, fault.Input(err)
	}
	if _, err := trainer_bridge.NewWriter(io.Discard, m.Metadata); err != nil {
		return nil, err
	}
	if err := checkClaimable(dir); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, fault.Inputf("cannot create the run folder %w", fileError(dir, err))
	}
	lock, err := takeLock(dir)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = lock.Close()
		}
	}()
	r := &Run{Folder: &Folder{dir, m.stored()}, lock: lock, pending: map[int]pendingEntry{}, aside: map[int]string{}, totals: newMetrics()}
	old, err := readManifest(dir)
	if err == nil {
		m.AddedSettings = old.AddedSettings
		err = r.admit(changes(old, m.stored()), m.Stages)
	}
	if ignoreMissing(err) != nil {
		return nil, err
	}
	past, err := r.Stages()
	if err != nil {
		return nil, err
	}
	r.stages = m.Stages.after(past)
	if err := r.resume(); err != nil {
		return nil, err
	}
	if m.Scoring == nil {
		m.Scoring = r.scoringOnResume(old.Scoring)
	}
	if was := old.Scoring.At(math.MaxInt); was != reward.Version && r.frontier+len(r.pending) > 0 {
		slog.Info(fmt.Sprintf("%s was scored by version %d of the rules, and its new groups are scored by version %d; %s records where", dir, was, reward.Version, ManifestFile))
	}
	r.manifest = m.stored()
	if err := clearPartials(dir, slices.Concat(r.manifest.Files, old.Files)); err != nil {
		return nil, err
	}
	if err := writeManifest(dir, m, old); err != nil {
		return nil, err
	}
	if err := r.WriteStages(r.stages); err != nil {
		return nil, err
	}
	return r, nil
}

func takeLock(dir string) (*flock.Flock, error) {
	path := filepath.Join(dir, lockFile)
	lock := filelock.New(path)
	ok, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("cannot lock %w", fileError(path, err))
	}
	if !ok {
		holder := "another process"
		if text, _ := os.ReadFile(path); len(text) > 0 {
			holder = strings.Join(strings.Fields(string(text)), " ")
		}
		return nil, fault.Inputf("%s is in use: %s holds %s; stop it, or choose another folder", dir, holder, lockFile)
	}
	host, _ := os.Hostname()
	_ = os.WriteFile(path, fmt.Appendf(nil, "process %d on %s\n", os.Getpid(), host), 0o666) // only for that message
	return lock, nil
}

// admit refuses changed settings if they would mix unlike groups. Otherwise it
// forgets what was set aside, as the old settings may have been the cause.
func (r *Run) admit(changed []string, stages Stages) error {
	past, err := r.Stages()
	if err != nil {
		return err
	}
	changed = append(changed, past.changes(stages)...)
	if len(changed) == 0 {
		return nil
	}
	if err := refuseIfBegun(r.dir, changed); err != nil {
		return err
	}
	for _, name := range []string{AsideFile, SummaryFile, StagesFile} {
		if err := ignoreMissing(os.Remove(r.Path(name))); err != nil {
			return err
		}
	}
	return nil
}

func refuseIfBegun(dir string, changed []string) error {
	for _, s := range []series{batchFiles, pendingFiles} {
		numbers, err := s.list(dir)
		if err != nil {
			return err
		}
		if len(numbers) > 0 {
			return fault.Inputf("%s holds a run with other settings: %s; restore them to resume it, or choose another folder",
				dir, strings.Join(changed, ", "))
		}
	}
	return nil
}

// CheckPins gives [Open]'s refusal for the pins that are known early, before any
// server is started. pinned has all those whose names are among.
func CheckPins(dir string, pinned map[string]string, among func(name string) bool) error {
	old, err := readManifest(dir)
	if err != nil {
		return nil //nolint:nilerr // the folder is new, or Open will say what is wrong with it
	}
	var changed []string
	for _, c := range differences(old.Pinned, pinned) {
		if among(c.name) {
			changed = append(changed, c.String())
		}
	}
	if len(changed) == 0 {
		return nil
	}
	return refuseIfBegun(dir, changed)
}

// ownPartial matches what atomicfile leaves behind when it is killed.
var ownPartial = regexp.MustCompile(`^\..+\.[0-9a-f]{8}\.partial$`)

func clearPartials(root string, files []string) error {
	dirs := []string{".", batchFiles.dir, taskFiles.dir, pendingFiles.dir}
	for _, name := range files {
		dirs = append(dirs, filepath.Dir(name))
	}
	for _, dir := range dirs {
		entries, err := os.ReadDir(filepath.Join(root, dir))
		if ignoreMissing(err) != nil {
			return err
		}
		for _, e := range entries {
			// The trainer may be writing its own at this moment.
			if e.IsDir() || !ownPartial.MatchString(e.Name()) || strings.HasPrefix(e.Name(), ".trainer") {
				continue
			}
			if err := ignoreMissing(os.Remove(filepath.Join(root, dir, e.Name()))); err != nil {
				return err
			}
		}
	}
	return atomicfile.SyncDir(root)
}
