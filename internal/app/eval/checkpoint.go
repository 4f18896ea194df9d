package eval

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"

	"github.com/memroll/memroll/internal/data/tasklist"
	"github.com/memroll/memroll/internal/inference/weights"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/wire"
)

// aboutFile names a checkpoint's version and base model.
const aboutFile = "memroll.json"

// records are the files of a checkpoint that describe its weights, and are no part of them.
var records = []string{aboutFile, wire.TrainedWithFile, tasklist.TrainedFile}

// Checkpoint is weights to evaluate, and what they were trained with.
type Checkpoint struct {
	Label string
	// Dir is absolute. It is empty for a run's version 0, the servers' own model.
	Dir string

	seed     *int64 // its run's, if it is one of several seeds
	row      string // what it adds to a row's name, which its seeds share
	adapter  bool
	version  *int
	base     string    // the model that it was trained from, if it says
	from     string    // the folder that describes it
	training *training // nil if it says nothing
}

// Seed returns that of k's run if k is one of several seeds, and else nil.
func (k *Checkpoint) Seed() *int64 {
	if k == nil {
		return nil
	}
	return k.seed
}

// Checkpoints reads what paths name: each is a checkpoint's folder, or a run
// folder, which stands for version 0 and every checkpoint that it has kept.
func Checkpoints(paths []string) (all []*Checkpoint, err error) {
	for _, path := range paths {
		found, err := checkpointsAt(path)
		if err != nil {
			return nil, err
		}
		for _, k := range found {
			if !slices.ContainsFunc(all, func(o *Checkpoint) bool { return o.Dir == k.Dir && o.from == k.from }) {
				all = append(all, k)
			}
		}
	}
	dirs := mapped(all, func(k *Checkpoint) string { return cmp.Or(k.Dir, filepath.Join(filepath.Dir(k.from), "0")) })
	for i, label := range ShortNames(dirs, runfolder.CheckpointsDir) {
		all[i].Label, all[i].row = label, label
	}
	return all, nil
}

// ShortNames returns the shortest ends of paths that tell them apart, without the parts to omit.
func ShortNames(paths []string, omit ...string) []string {
	for depth := 1; depth < 8; depth++ {
		names := mapped(paths, func(path string) string {
			parts := slices.DeleteFunc(strings.Split(filepath.ToSlash(path), "/"), func(part string) bool { return slices.Contains(omit, part) })
			return strings.Join(parts[max(len(parts)-depth, 0):], "/")
		})
		if len(slices.Compact(slices.Sorted(slices.Values(names)))) == len(names) {
			return names
		}
	}
	return paths
}

func checkpointsAt(path string) (found []*Checkpoint, err error) {
	dir, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if version, err := strconv.Atoi(filepath.Base(dir)); err == nil && !isDir(dir) && runfolder.Patched(filepath.Join(dir, "..", ".."), version) {
		return nil, fault.Inputf("--checkpoint %s is stored only as a patch so far; wait for the run to write it, or resume the run", path)
	}
	if !isDir(dir) || strings.TrimSpace(path) == "" {
		return nil, fault.Inputf("--checkpoint %s is not a folder; a model on the hub is named with --model", path)
	}
	if weights.IsAdapter(dir) || exists(filepath.Join(dir, "config.json")) {
		k, err := readCheckpoint(dir)
		return []*Checkpoint{k}, err
	}
	if filepath.Base(dir) == runfolder.CheckpointsDir {
		dir = filepath.Dir(dir)
	}
	versions, err := runfolder.Checkpoints(dir)
	if err != nil {
		return nil, fault.Input(err)
	}
	if len(versions) == 0 {
		return nil, fault.Inputf("--checkpoint %s has no config.json or adapter_config.json, and no checkpoints of a run", path)
	}
	for _, v := range versions {
		k, err := readCheckpoint(filepath.Join(dir, runfolder.CheckpointName(v)))
		if err != nil {
			return nil, err
		}
		found = append(found, k)
	}
	start := *found[0]
	start.Dir, start.adapter, start.version = "", false, new(0)
	return slices.Insert(found, 0, &start), nil
}

func readCheckpoint(dir string) (_ *Checkpoint, err error) {
	k := &Checkpoint{Dir: dir, from: dir, adapter: weights.IsAdapter(dir)}
	var about struct {
		Version *int   `json:"version"`
		Base    string `json:"base_model"`
	}
	if err := readJSON(filepath.Join(dir, aboutFile), &about); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	k.version, k.base = about.Version, about.Base
	if k.adapter && k.base == "" {
		var peft struct {
			Base string `json:"base_model_name_or_path"`
		}
		if err := readJSON(filepath.Join(dir, "adapter_config.json"), &peft); err != nil {
			return nil, err
		}
		k.base = peft.Base
	}
	k.training, err = readTraining(dir)
	return k, err
}

// contentDigest names the weights in a folder by their bytes, wherever it lies.
func contentDigest(ctx context.Context, dir string) (string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return "", fault.Input(err)
	}
	sums := make([]string, len(entries))
	files, ctx := errgroup.WithContext(ctx)
	files.SetLimit(8)
	for i, e := range entries {
		path := filepath.Join(dir, e.Name())
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || slices.Contains(records, e.Name()) || e.Name()[0] == '.' || filepath.Ext(path) == ".md" {
			continue
		}
		files.Go(func() error {
			f, err := os.Open(path)
			if err != nil {
				return fault.Input(err)
			}
			defer f.Close()
			h := xxh3.New()
			for ctx.Err() == nil {
				if _, err := io.CopyN(h, f, 64<<20); errors.Is(err, io.EOF) {
					sums[i] = fmt.Sprintf("%s %x", e.Name(), h.Sum128().Bytes())
					return nil
				} else if err != nil {
					return err
				}
			}
			return context.Cause(ctx)
		})
	}
	err = files.Wait()
	return digest(slices.DeleteFunc(sums, func(s string) bool { return s == "" })), err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
