// Package track keeps a training run's curves up to date. The run folder is the
// only truth: `memroll-trainer track` follows its files, and so does the trainer
// for TensorBoard. Training never waits for any of it, and no failure here is
// more than a warning.
package track

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/platform/child"
	"github.com/memroll/memroll/internal/runfolder"
)

const (
	// finishWithin is the longest that a tracker holds up the command's end.
	finishWithin = 8 * time.Second
	retryEvery   = time.Minute
)

// Check refuses settings that ask for a tracker which is not installed.
func Check(ctx context.Context, c config.Track) error {
	if c.WandbProject == "" {
		return nil
	}
	p, err := child.Start("the check for wandb", nil, "track", ".", "--dry-run", "--wandb="+c.WandbProject)
	if err != nil {
		return err
	}
	defer p.Stop()
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-p.Life.Done():
	}
	if !p.Succeeded() {
		return p.Death()
	}
	return nil
}

// Start tracks a run that is open and has not begun to sample. finish ends that.
func Start(c config.Track, run *runfolder.Run, t *tokenizer.Tokenizer, log *slog.Logger) (finish func()) {
	finishSamples := startSamples(run, c.SamplesEvery, t, log)
	dir, _ := filepath.Abs(run.Dir()) // so that it cannot pass for a flag
	ended := make(chan struct{})
	var uploading sync.WaitGroup
	if c.WandbProject != "" {
		uploading.Go(func() { keepUploading(c, dir, ended, log) })
	}
	return func() {
		finishSamples()
		close(ended)
		finishBoard(dir, log)
		uploading.Wait()
	}
}

// finishBoard adds what came after the trainer's end, such as the last
// evaluation. Without the trainer's events there is nothing to finish.
func finishBoard(dir string, log *slog.Logger) {
	if _, err := os.Stat(filepath.Join(dir, runfolder.BoardDir)); err != nil {
		return
	}
	p, err := child.Start("the tracker", nil, "track", dir)
	if err == nil {
		err = stop(p)
	}
	if err != nil {
		log.Warn(fmt.Sprintf("TensorBoard's curves may be behind (%v); `memroll-trainer track %s` catches up", err, dir))
	}
}

// keepUploading runs the process that feeds Weights & Biases, again if it fails, until ended is closed.
func keepUploading(c config.Track, dir string, ended <-chan struct{}, log *slog.Logger) {
	for warned := false; ; warned = true {
		err := upload(c, dir, ended, log)
		if err == nil {
			return
		}
		if !warned {
			log.Warn(fmt.Sprintf("Weights & Biases is behind, which does not affect training (%v); "+
				"the same command catches up, and so does `memroll-trainer track %s --wandb %s`", err, dir, c.WandbProject))
		}
		select {
		case <-ended:
			return
		case <-time.After(retryEvery):
		}
	}
}

func upload(c config.Track, dir string, ended <-chan struct{}, log *slog.Logger) error {
	announce := func(line string) {
		if strings.HasPrefix(line, "logging to ") {
			log.Info("Weights & Biases: " + line)
		}
	}
	p, err := child.Start("the tracker", announce, "track", dir, "--follow", "--wandb="+c.WandbProject)
	if err != nil {
		return err
	}
	select {
	case <-ended:
	case <-p.Life.Done():
	}
	return stop(p)
}

func stop(p *child.Process) error {
	p.StopWithin(finishWithin)
	switch {
	case p.Succeeded():
		return nil
	case p.Life.Err() == nil:
		return errors.New("the tracker hangs")
	}
	return p.Death()
}
