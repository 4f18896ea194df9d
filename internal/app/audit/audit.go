// Package audit checks, re-scores and exports run folders. It only ever reads
// the folder that it is given, one group at a time, and takes no lock on it.
package audit

import (
	"path/filepath"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/runfolder"
)

// tolerance is how far a recomputed number may lie from the stored one.
const tolerance = 1e-9

// open returns a folder with the number of its batches, none of which may be
// missing, and that of the groups which are not yet in one.
func open(dir string) (f *runfolder.Folder, batches, pending int, err error) {
	f, err = runfolder.Inspect(dir)
	if err != nil {
		return nil, 0, 0, err
	}
	batches, err = f.CountBatches()
	if err != nil {
		return nil, 0, 0, damaged(f, err)
	}
	places, err := f.PendingPlaces()
	if err == nil && batches == 0 {
		err = fault.Inputf("%s has no batches yet (%s pending); let the run go on", dir, progress.Count(len(places), "group", "groups"))
	}
	return f, batches, len(places), err
}

func damaged(f *runfolder.Folder, err error) error {
	return fault.Inputf("%w; `grpo verify %s` lists every problem", err, f.Dir())
}

// within returns path relative to dir, if that is where it leads. The path
// need not exist.
func within(dir, path string) (string, bool) {
	rel, err := filepath.Rel(resolve(dir), resolve(path))
	return rel, err == nil && filepath.IsLocal(rel)
}

func resolve(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		path = abs
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(resolve(parent), filepath.Base(path))
	}
	return path
}
