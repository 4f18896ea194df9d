package audit

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/memroll/memroll/internal/platform/atomicfile"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/trajectory"
)

// Tokenizer turns prompt ids back into text.
type Tokenizer interface {
	Decode(ids []int32) string
	Hash() string
}

// ExportOptions says what to export.
type ExportOptions struct {
	// Format is "jsonl", "parquet" or "sft". Empty is parquet for a .parquet file, else jsonl.
	Format string
	// Out is the file to write, or to replace once the export is whole.
	Out string
	// MinReward leaves out trajectories below it. If it is nil, sft keeps
	// those that are [worthImitating], and the other formats keep all.
	MinReward *float64
	// Tokenizer, if not nil, adds each prompt as text. It must be the run's.
	Tokenizer Tokenizer
}

// Exported counts what [Export] wrote and what it left out.
type Exported struct {
	Out          string `json:"out"`
	Format       string `json:"format"`
	Steps        int    `json:"steps"`
	Trajectories int    `json:"trajectories"`
	// BelowMinReward counts trajectories, CutSteps steps, and Pending groups.
	BelowMinReward int `json:"below_min_reward"`
	CutSteps       int `json:"cut_steps"`
	Pending        int `json:"pending"`
	// AnswererSteps were written by a fixed second model, and not by the policy.
	AnswererSteps int `json:"answerer_steps,omitempty"`
}

// Summary returns the counts in one line.
func (e Exported) Summary() string {
	s := fmt.Sprintf("wrote %s of %s to %s", progress.Count(e.Steps, "step", "steps"), progress.Count(e.Trajectories, "trajectory", "trajectories"), e.Out)
	separator := "; left out "
	for _, part := range []struct {
		n         int
		one, many string
	}{
		{e.BelowMinReward, "trajectory below --min-reward", "trajectories below --min-reward"},
		{e.CutSteps, "step cut off at its token budget", "steps cut off at their token budget"},
		{e.AnswererSteps, "step that the answerer wrote", "steps that the answerer wrote"},
		{e.Pending, "pending group", "pending groups"},
	} {
		if part.n > 0 {
			s, separator = s+separator+progress.Count(part.n, part.one, part.many), ", "
		}
	}
	return s
}

// A selection is the rows of one group that go into an export.
type selection struct {
	runfolder.Item // whose task is empty if the folder's copy is damaged
	file           *runfolder.Batch
	batch, index   int
	rows           []selectedRow
	tokenizer      Tokenizer // may be nil
}

type selectedRow struct {
	*trajectory.Step
	// row counts within the group's record batch.
	row, member, step int
}

type exporter struct {
	Exported
	options         ExportOptions
	folder          *runfolder.Folder
	write           func(io.Writer, selection) error
	minReward, best float64
}

// Export writes the steps in dir's batches to one file, which appears whole or
// not at all. An export with no steps is an error.
func Export(ctx context.Context, dir string, o ExportOptions) (Exported, error) {
	if o.Format == "" && strings.EqualFold(filepath.Ext(o.Out), ".parquet") {
		o.Format = "parquet"
	}
	o.Format = cmp.Or(o.Format, "jsonl")
	f, batches, pending, err := open(dir)
	if err != nil {
		return Exported{}, err
	}
	var table parquetFile
	e := exporter{
		Exported: Exported{Out: o.Out, Format: o.Format, Pending: pending}, options: o, folder: f, minReward: math.Inf(-1), best: math.Inf(-1),
		write: map[string]func(io.Writer, selection) error{"jsonl": writeJSONL, "parquet": table.write, "sft": writeSFT}[o.Format],
	}
	if o.MinReward != nil {
		e.minReward = *o.MinReward
	} else if o.Format == "sft" {
		e.minReward = 1
	}
	if m := f.Metadata(); o.Tokenizer != nil && o.Tokenizer.Hash() != m.TokenizerHash {
		return Exported{}, fault.Inputf("--tokenizer has another vocabulary (%s) than the run of %s used (%s); give that one, or none",
			o.Tokenizer.Hash(), m.Model, m.TokenizerHash)
	}
	if e.write == nil {
		return Exported{}, fault.Inputf("unknown format %q; choose jsonl, parquet or sft", o.Format)
	}
	if err := prepareOut(f, o.Out); err != nil {
		return Exported{}, err
	}
	err = atomicfile.Write(o.Out, func(w io.Writer) error {
		for n := 1; n <= batches; n++ {
			if err := e.batch(ctx, n, w); err != nil {
				return err
			}
		}
		if e.Steps == 0 {
			return e.whyEmpty()
		}
		if table.writer != nil {
			return table.writer.Close()
		}
		return nil
	})
	return e.Exported, err
}

func prepareOut(f *runfolder.Folder, path string) error {
	if name, inside := within(f.Dir(), path); inside && f.Owns(name) {
		return fault.Inputf("--out %s is part of the run folder; choose another file", path)
	}
	// The rename at the end would replace a device or a link, not write to it.
	if info, err := os.Lstat(path); (err == nil && !info.Mode().IsRegular()) || os.IsPathSeparator(path[len(path)-1]) {
		return fault.Inputf("--out %s is not an ordinary file; give the name of a file to write", path)
	}
	return fault.Input(os.MkdirAll(filepath.Dir(path), 0o777))
}

func (e *exporter) batch(ctx context.Context, n int, w io.Writer) error {
	file, err := e.folder.OpenBatch(n)
	if err != nil {
		return damaged(e.folder, err)
	}
	defer file.Close()
	i := 0
	for item, err := range e.folder.Items(n) {
		if err != nil && i < file.Len() && len(item.Group.Members) == 0 {
			return damaged(e.folder, err)
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if rows := e.choose(item.Group); len(rows) > 0 {
			if err := e.write(w, selection{item, file, n, i, rows, e.options.Tokenizer}); err != nil {
				return err
			}
		}
		i++
	}
	return nil
}

func (e *exporter) choose(g trajectory.Group) (rows []selectedRow) {
	first := 0
	for i, member := range g.Members {
		reward := member.Reward
		before, kept := len(rows), reward >= e.minReward-tolerance
		if e.options.MinReward == nil && e.Format == "sft" {
			reward, kept = min(reward, member.Score()), worthImitating(member, g)
		}
		for j, s := range member.Steps {
			switch {
			case !kept:
			case e.Format == "sft" && s.ByAnswerer:
				e.AnswererSteps++
			case e.Format == "sft" && s.FinishReason == trajectory.FinishLength:
				e.CutSteps++ // it would teach the student never to stop
			default:
				rows = append(rows, selectedRow{&member.Steps[j], first + j, i, j})
			}
		}
		first += len(member.Steps)
		e.best = max(e.best, reward)
		e.BelowMinReward += oneIf(!kept)
		e.Trajectories += oneIf(len(rows) > before)
	}
	e.Steps += len(rows)
	return rows
}

// worthImitating asks for a full score, which no bonus makes up for, and a reward
// of 1. Where charges keep a whole group below that, its best reward will do.
func worthImitating(m trajectory.Trajectory, g trajectory.Group) bool {
	best := math.Inf(-1)
	for _, other := range g.Members {
		best = max(best, other.Reward)
	}
	return m.Score() >= 1-tolerance && m.Reward >= min(1, best)-tolerance
}

func (e *exporter) whyEmpty() error {
	if e.CutSteps > 0 {
		return fault.Inputf("nothing to export: every step of the trajectories with enough reward was cut off at its token budget; " +
			"run the teacher with a higher sampling.max_tokens")
	}
	return fault.Inputf("nothing to export: none of the %d trajectories has a reward of %v or more (the best has %.4g); lower --min-reward",
		e.BelowMinReward, e.minReward, e.best)
}
