package track

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math"
	"strings"
	"time"

	"github.com/memroll/memroll/internal/app/report/trace"
	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/platform/atomicfile"
	"github.com/memroll/memroll/internal/platform/jsonl"
	"github.com/memroll/memroll/internal/runfolder"
)

const (
	sampleFormat = 1
	// The most bytes of one text in a trajectory, and of a whole one.
	textBytes       = 1000
	trajectoryBytes = 24_000
)

// A sample is a line of [runfolder.SamplesFile]: two members of one group, as `rollout show` prints them.
type sample struct {
	Format int    `json:"format"`
	Batch  int    `json:"batch"`
	Best   string `json:"best"`
	Worst  string `json:"worst"`
}

// samples writes the sample of the first batch and of each nth. It is for one goroutine.
type samples struct {
	run       *runfolder.Run
	every     int
	tokenizer *tokenizer.Tokenizer
	reader    *trace.Run // nil until a sample is due
	done      int        // the last batch that needs nothing more
}

// startSamples writes samples beside the run, until finish is called.
func startSamples(run *runfolder.Run, every int, t *tokenizer.Tokenizer, log *slog.Logger) (finish func()) {
	warn := func(cause any) {
		log.Warn(fmt.Sprintf("no more sample trajectories are written until the next start: %v", cause))
	}
	s := &samples{run: run, every: every, tokenizer: t}
	if err := s.resume(); err != nil {
		warn(err)
		return func() {}
	}
	ctx, cancel := context.WithCancel(context.Background())
	ending, ended := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		if err := s.follow(ctx, ending); err != nil && ctx.Err() == nil {
			warn(err)
		}
	}()
	return func() {
		defer cancel()
		close(ending)
		select {
		case <-ended:
		case <-time.After(2 * time.Second):
		}
	}
}

// resume drops damaged lines, and those of batches that are to be sampled again.
func (s *samples) resume() error {
	path := s.run.Path(runfolder.SamplesFile)
	var kept []byte
	changed := false
	for l, err := range jsonl.Lines(path) {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err != nil {
			return err
		}
		var stored sample
		err := jsonl.DecodeAt(l, l.Text, sampleFormat, &stored)
		if errors.Is(err, jsonl.ErrNewer) {
			return err
		}
		if err != nil || stored.Batch > s.run.Progress().Batches {
			changed = true
			continue
		}
		kept = fmt.Appendf(kept, "%s\n", l.Text)
		s.done = stored.Batch
	}
	if !changed {
		return jsonl.Repair(path)
	}
	return atomicfile.WriteBytes(path, kept)
}

func (s *samples) follow(ctx context.Context, ending <-chan struct{}) error {
	for last := s.every == 0; !last; {
		select {
		case <-ending:
			last = true
		case <-time.After(time.Second):
		}
		for batch := s.done + 1; batch <= s.run.Progress().Batches; batch++ {
			if batch == 1 || batch%s.every == 0 {
				if err := s.write(ctx, batch); err != nil {
					return err
				}
			}
			s.done = batch
		}
	}
	return nil
}

func (s *samples) write(ctx context.Context, batch int) (err error) {
	if s.reader == nil {
		s.reader, err = trace.OpenRun(ctx, s.run.Dir(), s.tokenizer)
		if err != nil {
			return err
		}
	}
	s.reader.Numbers = []int{batch}
	for g, err := range s.reader.Sample(ctx, 1) {
		if err != nil {
			return err
		}
		g = g.Cut(2, math.MaxInt, textBytes)
		ranked := g.Ranked()
		line := sample{sampleFormat, batch, render(g, ranked[0]), render(g, ranked[len(ranked)-1])}
		return jsonl.AppendRecord(s.run.Path(runfolder.SamplesFile), line)
	}
	return nil
}

// render returns a member's trajectory, or the two ends of a long one.
func render(g trace.Group, member int) string {
	var b strings.Builder
	_ = g.Print(&b, member, false) // a Builder never fails
	text := b.String()
	if len(text) <= trajectoryBytes {
		return text
	}
	start, end := text[:trajectoryBytes/2], text[len(text)-trajectoryBytes/2:]
	start = start[:strings.LastIndexByte(start, '\n')+1]
	_, end, _ = strings.Cut(end, "\n")
	return start + "\n[The middle is left out. rollout show prints a trajectory whole.]\n\n" + end
}
