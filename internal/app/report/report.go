// Package report turns the folders of runs and evaluations into one HTML file.
// It decides what is drawn; the scripts in page/ only draw it. It reads folders
// without a lock, and writes nothing but that file.
package report

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/app/eval"
	"github.com/memroll/memroll/internal/app/report/trace"
	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/platform/atomicfile"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/runfolder"
)

// File is the name of a folder's report.
const File = "report.html"

// Options says what to report on.
type Options struct {
	Dirs []string
	// Out is the file to write, by default [File] in the first folder.
	Out string
	// Groups, if any, are shown in place of a sample.
	Groups []string
	// Tokenizer is a folder or hub id, for runs whose own is not at hand.
	Tokenizer string
	// AsSeeds takes runs for seeds of one setting even if each has its own tasks and starting model.
	AsSeeds bool
}

// Written describes a report.
type Written struct {
	Out    string `json:"out"`
	Bytes  int    `json:"bytes"`
	Groups int    `json:"groups"`
	// Warnings name what could not be read. The report lists them too.
	Warnings []string `json:"warnings"`
	// Settings are there if some runs are seeds of each other.
	Settings []Setting `json:"settings,omitempty"`

	seeds comparison
}

// Text compares any seeds, and says in a last line what was written.
func (w Written) Text() string {
	text := ""
	if w.Settings != nil {
		text = w.seeds.table.Text() + "\n"
	}
	for _, note := range w.seeds.notes {
		text += progress.OneLine(note) + "\n"
	}
	return text + fmt.Sprintf("wrote %s (%.1f MB, %s in its viewer)", trace.Visible(w.Out), max(float64(w.Bytes)/1e6, 0.1), progress.Count(w.Groups, "group", "groups"))
}

// Write writes a report, whole or not at all.
func Write(ctx context.Context, o Options) (Written, error) { return write(ctx, o, mostBytes) }

func write(ctx context.Context, o Options, limit int) (Written, error) {
	out := cmp.Or(o.Out, filepath.Join(o.Dirs[0], File))
	// No file of a run ends so, and a rename would replace a device or a link.
	if !slices.Contains([]string{".html", ".htm"}, strings.ToLower(filepath.Ext(out))) {
		return Written{}, fault.Inputf("--out %s must name a file that ends in .html", out)
	}
	if info, err := os.Lstat(out); err == nil && !info.Mode().IsRegular() {
		return Written{}, fault.Inputf("%s is not an ordinary file; name another with --out", out)
	}
	folders, err := open(ctx, o.Dirs, o.Tokenizer)
	if err != nil {
		return Written{}, err
	}
	p := &page{}
	if err := p.describe(ctx, folders, o.AsSeeds); err != nil {
		return Written{}, err
	}
	bare, err := p.html(nil)
	if err != nil {
		return Written{}, err
	}
	v := viewer{page: p, left: limit - len(bare) - limit/50} // the rest lists the groups
	if len(o.Groups) > 0 {
		err = v.addNamed(ctx, folders, o.Groups)
	} else {
		v.addSamples(ctx, folders)
	}
	if err := cmp.Or(ctx.Err(), err); err != nil {
		return Written{}, err
	}
	text, err := p.html(v.finish())
	if err != nil {
		return Written{}, err
	}
	if len(text) > limit {
		return Written{}, fault.Inputf("the report of these %d folders would take %d bytes, and the limit is %d; give fewer", len(folders), len(text), limit)
	}
	err = os.MkdirAll(filepath.Dir(out), 0o777)
	if err == nil {
		err = atomicfile.WriteBytes(out, text)
	}
	if errors.Is(err, fs.ErrPermission) {
		err = fault.Inputf("%w; name another file with --out", err)
	}
	return Written{out, len(text), len(p.Groups), append([]string{}, p.Warnings...), p.seeds.settings, p.seeds}, err
}

// describe fills in all but the trajectories.
func (p *page) describe(ctx context.Context, folders []*folder, asSeeds bool) error {
	var runs []*history
	var evaluations []*folder
	var names []string
	for _, f := range folders {
		names = append(names, f.name)
		if f.run == nil {
			evaluations = append(evaluations, f)
			continue
		}
		h, err := readHistory(ctx, f)
		if err != nil {
			return err
		}
		for _, problem := range h.problems {
			p.warn(problem)
		}
		runs = append(runs, h)
		if h.total.Batch == len(f.run.Numbers) && h.problems == nil {
			f.groups = h.total.Groups
		}
	}
	p.Title = strings.Join(names, ", ")
	if path, err := filepath.Abs(folders[0].dir); err == nil && len(names) == 1 {
		p.Title = filepath.Join(filepath.Base(filepath.Dir(path)), p.Title)
	} else if len(names) > 3 {
		p.Title = fmt.Sprintf("%s and %d more", names[0], len(names)-1)
	}
	if asSeeds && len(runs) < 2 {
		return fault.Inputf("--as-seeds needs the folders of at least two runs")
	}
	if len(runs) > 0 {
		settings, hint, err := groupSeeds(runs, asSeeds)
		if err != nil {
			return err
		}
		p.seeds = compareSeeds(settings)
		if hint != "" {
			p.seeds.notes = append(p.seeds.notes, hint)
		}
		p.Tabs = append(p.Tabs, runsTab(settings, p.seeds))
	}
	if len(evaluations) > 0 {
		p.Tabs = append(p.Tabs, evaluationsTab(evaluations))
		if folders[0].run == nil {
			slices.Reverse(p.Tabs)
		}
	}
	return nil
}

// Find returns the group that id names in dir, or with no id the first that a
// report would show.
func Find(ctx context.Context, dir, id, tokenizer string) (g trace.Group, err error) {
	folders, err := open(ctx, []string{dir}, tokenizer)
	if err != nil {
		return g, err
	}
	source := folders[0].source
	if source == nil {
		return g, fault.Inputf("%s has no results yet; let the evaluation finish", dir)
	}
	if id != "" {
		return source.Find(ctx, id)
	}
	err = fault.Inputf("%s has no batches yet; let the run go on", dir)
	for first, failure := range source.Sample(ctx, 1) {
		if failure == nil {
			return first, nil
		}
		err = fault.Input(failure)
	}
	return g, err
}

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
		if err == nil {
			f.source, f.groups = f.evaluation, f.evaluation.Len()
		}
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
