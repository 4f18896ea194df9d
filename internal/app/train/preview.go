package train

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/memroll/memroll/internal/app/dryrun"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/placement"
	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/wire"
)

// Preview is `grpo train --dry-run`: the servers, and the size of the work.
type Preview struct {
	dryrun.Servers
	// Work is nil if it could not be measured, and LeftOut then says why.
	*Work
	LeftOut string `json:"left_out,omitempty"`
}

// Work names [Plan] where it stands beside the plan of the GPUs.
type Work = Plan

// NewPreview plans a run for the GPUs of a machine elsewhere or, with none, for
// this one. A plan for GPUs is given even if the work cannot be measured yet.
func NewPreview(ctx context.Context, c config.Config, elsewhere []placement.GPU) (p Preview, err error) {
	asked := c
	job, err := Job(&c)
	if err != nil {
		return p, err
	}
	p.Servers, err = dryrun.Plan(ctx, &c, job, elsewhere)
	if err != nil {
		return p, err
	}
	if job.Model != "" && (p.Plan != nil || len(asked.Tasks.Files)+asked.Train.Batches == 0) {
		if p.LeftOut = unmeasurable(ctx, &asked, job.Model, elsewhere != nil); p.LeftOut != "" {
			return p, context.Cause(ctx)
		}
		asked.Policy.ContextTokens = p.Plan.Context
	}
	work, err := DryRun(ctx, asked)
	p.Work = &work
	return p, err
}

// Job completes c for a plan of its GPUs, and returns what the run asks of the servers that it starts.
func Job(c *config.Config) (wire.Job, error) {
	c.Train.Batches = cmp.Or(c.Train.Batches, c.Trainer.KeepLast) // which fill the disk
	if err := checkSettings(c); err != nil || len(c.Policy.URLs) > 0 {
		return wire.Job{}, err
	}
	return serversJob(c), nil
}

// unmeasurable says what the work cannot be measured without. A machine elsewhere may have files that this one lacks.
func unmeasurable(ctx context.Context, c *config.Config, model string, elsewhere bool) string {
	if len(c.Tasks.Files) == 0 || c.Train.Batches == 0 {
		return "they need --tasks and --batches"
	}
	files := slices.Concat(c.Tasks.Files, c.Eval.Files)
	for _, s := range c.Train.Stages {
		files = slices.Concat(files, s.Files, s.EvalFiles)
	}
	for _, file := range files {
		matches, _ := filepath.Glob(file)
		if _, err := os.Stat(file); elsewhere && err != nil && len(matches) == 0 {
			return file + " is not here"
		}
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if _, err := tokenizer.Fetch(ctx, cmp.Or(c.Policy.Tokenizer, model)); err != nil {
		return err.Error()
	}
	return ""
}

// Print writes the work, and then the servers.
func (p Preview) Print(w io.Writer) error {
	if p.Work == nil {
		fmt.Fprintln(w, "the run's calls and tokens are left out: "+p.LeftOut)
	} else if err := p.Work.Print(w); err != nil {
		return err
	}
	fmt.Fprintln(w)
	return p.Servers.Print(w)
}
