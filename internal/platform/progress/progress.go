// Package progress shows how a run is going on standard error: a bar on a
// terminal and a line now and then elsewhere, with log messages above either.
package progress

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"
)

// Status is a moment of a run.
type Status struct {
	// Done and Total count the run's units, such as groups.
	Done, Total int
	// Reward is the mean so far; it is shown if HasReward.
	Reward    float64
	HasReward bool
	// Steps counts the policy's replies to this process.
	Steps int64
	// Oldest is the age of the oldest request in flight.
	Oldest time.Duration
}

// lineEvery is how often a log file gets a line.
const lineEvery = 30 * time.Second

// Display is standard error. It is safe for concurrent use.
type Display struct {
	mu       sync.Mutex
	out      io.Writer
	terminal bool
	bars     *mpb.Progress // while one is shown
	// tracebacks counts those that were logged, by their digests.
	tracebacks map[[sha256.Size]byte]int
}

// NewDisplay returns a display on out.
func NewDisplay(out io.Writer) *Display {
	f, ok := out.(*os.File)
	return &Display{out: out, terminal: ok && term.IsTerminal(int(f.Fd())), tracebacks: map[[sha256.Size]byte]int{}}
}

// Write prints whole lines, above the bar if there is one.
func (d *Display) Write(p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.bars != nil {
		return d.bars.Write(p)
	}
	return d.out.Write(p)
}

// Follow shows status, in the given unit, until the returned function is called.
func (d *Display) Follow(unit string, status func() Status) (stop func()) {
	first, began := status(), time.Now()
	describe := func(s Status) string { return describe(unit, first, s, time.Since(began)) }
	every, show, finish := lineEvery, func(s Status) { fmt.Fprintln(d, describe(s)) }, func() {}

	if d.terminal {
		bars := mpb.New(mpb.WithOutput(d.out), mpb.WithWidth(20), mpb.WithAutoRefresh())
		// Drawing must not call status: it takes locks under which messages are
		// logged, and a message waits for the drawing.
		var text atomic.Value
		text.Store(describe(first))
		bar := bars.AddBar(0, mpb.AppendDecorators(decor.Any(func(decor.Statistics) string { return fmt.Sprint(text.Load()) })))
		d.mu.Lock()
		d.bars = bars
		d.mu.Unlock()
		every = 200 * time.Millisecond
		show = func(s Status) {
			text.Store(describe(s))
			bar.SetTotal(int64(s.Total), false)
			bar.SetCurrent(int64(s.Done))
		}
		finish = func() {
			d.mu.Lock()
			defer d.mu.Unlock()
			bar.Abort(true)
			bars.Wait()
			d.bars = nil
		}
	}
	ctx, cancel := context.WithCancel(context.Background())
	var following sync.WaitGroup
	following.Go(func() {
		for tick := time.Tick(every); ; {
			select {
			case <-tick:
				show(status())
			case <-ctx.Done():
				return
			}
		}
	})
	return sync.OnceFunc(func() {
		cancel()
		following.Wait()
		finish()
	})
}

// describe bases rate and time left on this process's work, not a resumed run's.
func describe(unit string, first, now Status, elapsed time.Duration) string {
	parts := []string{fmt.Sprintf("%d/%d %s", now.Done, now.Total, unit)}
	if now.HasReward {
		parts = append(parts, fmt.Sprintf("reward %.3f", now.Reward))
	}
	if elapsed > 0 && now.Steps > 0 {
		parts = append(parts, fmt.Sprintf("%.1f steps/s", float64(now.Steps-first.Steps)/elapsed.Seconds()))
	}
	if done := now.Done - first.Done; done > 0 && now.Total > now.Done {
		left := time.Duration(float64(elapsed) * float64(now.Total-now.Done) / float64(done))
		parts = append(parts, fmt.Sprint(left.Round(time.Second), " left"))
	}
	if now.Oldest >= time.Second {
		parts = append(parts, fmt.Sprint("oldest request ", now.Oldest.Round(time.Second)))
	}
	return strings.Join(parts, ", ")
}
