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
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/app/report/trace"
	"github.com/memroll/memroll/internal/platform/atomicfile"
	"github.com/memroll/memroll/internal/platform/fault"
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
}

// Written describes a report.
type Written struct {
	Out    string `json:"out"`
	Bytes  int    `json:"bytes"`
	Groups int    `json:"groups"`
	// Warnings name what could not be read. The report lists them too.
	Warnings []string `json:"warnings"`
}

// Text says in one line what was written.
func (w Written) Text() string {
	return fmt.Sprintf("wrote %s (%.1f MB, %s in its viewer)", trace.Visible(w.Out), max(float64(w.Bytes)/1e6, 0.1), trace.Count(w.Groups, "group", "groups"))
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
	if err := p.describe(ctx, folders); err != nil {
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
	return Written{out, len(text), len(p.Groups), append([]string{}, p.Warnings...)}, err
}

// describe fills in all but the trajectories.
func (p *page) describe(ctx context.Context, folders []*folder) error {
	var runs []*history
	var evaluations []*folder
	var names []string
	for _, f := range folders {
		names = append(names, f.name)
		if f.run == nil {
			evaluations = append(evaluations, f)
			if f.evaluation != nil {
				f.groups = f.evaluation.Len()
			}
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
	if len(runs) > 0 {
		p.Tabs = append(p.Tabs, runsTab(runs))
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
