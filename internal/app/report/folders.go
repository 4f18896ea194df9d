package report

import (
	"context"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/app/eval"
	"github.com/memroll/memroll/internal/app/report/trace"
	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/runfolder"
)

// folder is a run, an evaluation, or with neither an evaluation that has not finished.
type folder struct {
	dir, name  string
	run        *trace.Run
	evaluation *trace.Evaluation
	source     source // whichever of the two it is
	// groups is how many it has, once its logs have been read.
	groups int
}

// source gives the groups of a folder.
type source interface {
	Find(ctx context.Context, id string) (trace.Group, error)
	Sample(ctx context.Context, most int) iter.Seq2[trace.Group, error]
}

func has(dir, name string) bool {
	_, err := os.Stat(filepath.Join(dir, name))
	return err == nil
}

// open opens each folder once, and the runs that an ablation trained in it.
func open(ctx context.Context, dirs []string, tokenizerSource string) (folders []*folder, err error) {
	var given *tokenizer.Tokenizer
	if tokenizerSource != "" {
		given, err = tokenizer.Load(ctx, tokenizerSource)
		if err != nil {
			return nil, err
		}
	}
	var paths []string
	for dirs = slices.Clone(dirs); len(dirs) > 0; dirs = dirs[1:] {
		path, _ := filepath.Abs(dirs[0])
		if slices.Contains(paths, path) {
			continue
		}
		f := &folder{dir: filepath.Clean(dirs[0])}
		if err := f.open(ctx, given); err != nil {
			return nil, err
		}
		if f.run == nil {
			dirs = append(dirs, within(filepath.Join(f.dir, "train"))...)
		}
		folders, paths = append(folders, f), append(paths, path)
	}
	if given != nil && !slices.ContainsFunc(folders, func(f *folder) bool { return f.run != nil && f.run.Metadata().TokenizerHash == given.Hash() }) {
		return nil, fault.Inputf("--tokenizer %s has a vocabulary that no run here used; give a run's own, or none", tokenizerSource)
	}
	for i, name := range eval.ShortNames(paths) {
		folders[i].name = name
	}
	return folders, nil
}

func (f *folder) open(ctx context.Context, given *tokenizer.Tokenizer) (err error) {
	info, missing := os.Stat(f.dir)
	switch {
	case has(f.dir, eval.ManifestFile):
		if err := eval.CheckFormat(f.dir); err != nil || !has(f.dir, eval.SummaryFile) {
			return err
		}
		f.evaluation, err = trace.OpenEvaluation(ctx, f.dir)
		f.source = f.evaluation
		return err
	case missing == nil && info.IsDir() && !has(f.dir, runfolder.ManifestFile):
		hint := "give the folder that a run or an evaluation wrote with --out"
		if inside := within(f.dir); len(inside) > 0 {
			hint = "give one within it, such as " + strings.Join(inside[:min(len(inside), 3)], " or ")
		}
		return fault.Inputf("%s has no %s or %s; %s", f.dir, runfolder.ManifestFile, eval.ManifestFile, hint)
	}
	f.run, err = trace.OpenRun(ctx, f.dir, given)
	f.source = f.run
	return err
}

// within returns the runs and evaluations that are directly in dir.
func within(dir string) (found []string) {
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if path := filepath.Join(dir, e.Name()); has(path, runfolder.ManifestFile) || has(path, eval.ManifestFile) {
			found = append(found, path)
		}
	}
	return found
}
