// Package runfolder keeps a run's work on disk, so that a kill at any point
// loses no finished group and repeats none. docs/reference/run-folder.md specifies the
// folder. It knows nothing of how groups are produced or trained on.
//
// The invariant: every place up to the last one in a batch is in exactly one
// batch or set aside; a later place is pending, set aside or unfinished. The
// rename of a batch file is the commit. What is written before it is replaced
// by the next attempt, and what is written after it can be derived again.
package runfolder

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// format is the version of the folder, and of each of its JSON records.
const format = 1

// The names in a run folder.
const (
	ManifestFile  = "run.json"
	ConfigFile    = "config.yaml"
	MetricsFile   = "metrics.jsonl"
	AsideFile     = "set_aside.jsonl"
	SummaryFile   = "summary.json"
	EvalFile      = "eval.jsonl"
	StagesFile    = "stages.json"
	StageEvalFile = "stage_eval.jsonl"
	SamplesFile   = "samples.jsonl"
	BoardDir      = "tensorboard"
	lockFile      = "rollout.lock"
)

// A series is a subfolder of numbered files, whose names fit a pattern.
type series struct{ dir, pattern string }

var (
	batchFiles      = series{"batches", "%06d.arrow"}
	taskFiles       = series{"tasks", "%06d.jsonl"}
	pendingFiles    = series{"pending", "%06d.group"}
	checkpointFiles = series{CheckpointsDir, "%d"}
)

// reserved reports whether a path within any run folder is the run's or its
// trainer's to write.
func reserved(name string) bool {
	top, _, _ := strings.Cut(filepath.ToSlash(filepath.Clean(name)), "/")
	return slices.Contains([]string{
		".", ManifestFile, ConfigFile, MetricsFile, AsideFile, SummaryFile, EvalFile, lockFile, batchFiles.dir, taskFiles.dir, pendingFiles.dir,
		controlFile, statusFile, CheckpointsDir, updatesFile, "trainer.lock", "optimizer", "logs", SamplesFile, BoardDir, "wandb",
		StagesFile, StageEvalFile, PatchesDir,
	}, top)
}

// BatchName returns the path of batch n, from 1, within a run folder.
func BatchName(n int) string { return batchFiles.name(n) }

func (s series) name(n int) string { return filepath.Join(s.dir, fmt.Sprintf(s.pattern, n)) }

func (s series) path(root string, n int) string { return filepath.Join(root, s.name(n)) }

// list returns the numbers that are there, ascending, and ignores other names.
func (s series) list(root string) ([]int, error) {
	entries, err := os.ReadDir(filepath.Join(root, s.dir))
	if err != nil {
		return nil, ignoreMissing(err)
	}
	prefix, _, _ := strings.Cut(s.pattern, "%")
	var numbers []int
	for _, e := range entries {
		n, err := strconv.Atoi(strings.TrimSuffix(strings.TrimPrefix(e.Name(), prefix), filepath.Ext(s.pattern)))
		if err == nil && n >= 0 && filepath.Base(s.name(n)) == e.Name() {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return numbers, nil
}

// removeFrom removes the files from a number on. The last go first, so that a crash leaves no gap.
func (s series) removeFrom(root string, first int) error {
	numbers, err := s.list(root)
	for _, n := range slices.Backward(numbers) {
		if n >= first && err == nil {
			err = os.Remove(s.path(root, n))
		}
	}
	return err
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// fileError names path once, whether or not err already does.
func fileError(path string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s: %w", path, fs.ErrNotExist)
	}
	if pe, ok := errors.AsType[*fs.PathError](err); ok {
		err = pe.Err
	}
	return fmt.Errorf("%s: %w", path, err)
}
