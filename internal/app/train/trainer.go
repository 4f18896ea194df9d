package train

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/memroll/memroll/internal/platform/child"
	"github.com/memroll/memroll/internal/platform/notify"
	"github.com/memroll/memroll/internal/runfolder"
)

// pollEvery is short because the GPUs idle between a checkpoint and our seeing it.
const pollEvery = 10 * time.Millisecond

// trainer watches the trainer through the run folder, and through its process
// too if we started it. It is for one goroutine.
type trainer struct {
	dir     string
	timeout time.Duration
	log     *slog.Logger
	process *child.Process // nil if it was started elsewhere
	// seen, if set, is told at each of watch's looks the newest version, and whether the trainer is at its step or past it.
	seen func(newest int, stepping, publishing bool)

	// status is the last one read, and changed is when it was new, by our
	// own clock: the trainer's machine may have another.
	status  runfolder.TrainerStatus
	changed time.Time
	// fresh says that status is not an earlier trainer's.
	fresh bool
}

func newTrainer(dir string, timeout time.Duration, log *slog.Logger) *trainer {
	t := &trainer{dir: dir, timeout: timeout, log: log, changed: time.Now()}
	t.status, _ = runfolder.ReadTrainerStatus(dir) // an earlier trainer's, whose failure is not news
	return t
}

func (t *trainer) start(args, variables []string) (err error) {
	t.process, err = child.StartWith(variables, "the trainer", func(line string) {
		if _, warning, ok := strings.Cut(line, "WARNING "); ok {
			t.log.Warn("the trainer: " + warning)
		}
	}, append([]string{"train", t.dir}, args...)...)
	return err
}

// awaitTrials returns once the trainer that we started has tried its hardware.
func (t *trainer) awaitTrials(ctx context.Context) error {
	return poll(ctx, pollEvery, func() (bool, error) {
		err := t.check()
		s := t.status
		return err == nil && t.fresh && (s.Device != "" || s.State != "loading" && s.State != "failed"), err
	})
}

// latest returns the newest version that is published, by its checkpoint or its patch, or 0.
func latest(dir string) (int, error) { return lastOf(runfolder.Published(dir)) }

// lastWhole returns the newest checkpoint's version, or 0.
func lastWhole(dir string) (int, error) { return lastOf(runfolder.Checkpoints(dir)) }

func lastOf(versions []int, err error) (int, error) {
	if len(versions) == 0 {
		return 0, err
	}
	return versions[len(versions)-1], err
}

// awaitVersion returns once newest gives that version, or a later one.
func awaitVersion(ctx context.Context, newest func(dir string) (int, error), dir string, version int) error {
	return poll(ctx, pollEvery, func() (bool, error) {
		found, err := newest(dir)
		return found >= version, err
	})
}

// watch returns when the trainer has written the last checkpoint and, if it is
// ours, has saved its last state and exited; or as soon as it cannot any more.
func (t *trainer) watch(ctx context.Context, last func() int) error {
	return poll(ctx, 5*pollEvery, func() (bool, error) {
		// In this order, work that it finished just before it ended counts.
		dead := t.check()
		if newest, err := latest(t.dir); err == nil && t.seen != nil {
			works := t.fresh && t.status.State == "training"
			t.seen(newest, works && t.status.Phase == "", works && t.status.Phase != "")
		}
		whole, err := lastWhole(t.dir)
		if whole >= last() && (t.process == nil || t.process.Succeeded()) {
			return true, nil
		}
		return false, cmp.Or(err, dead)
	})
}

func poll(ctx context.Context, every time.Duration, done func() (bool, error)) error {
	for range notify.Ticks(ctx, every) {
		if ok, err := done(); ok || err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// check returns an error if the trainer has ended, failed or stopped making progress.
func (t *trainer) check() error {
	if t.process != nil && t.process.Life.Err() != nil {
		return t.process.Death()
	}
	status, err := runfolder.ReadTrainerStatus(t.dir)
	if err != nil {
		return err
	}
	if status != t.status && status.State != "" {
		if status.Device != "" && (!t.fresh || status.Hardware != t.status.Hardware) {
			t.log.Info(fmt.Sprintf("training with device %s, precision %s, ranks %d", status.Device, status.Precision, status.Ranks))
		}
		t.status, t.changed, t.fresh = status, time.Now(), true
		switch {
		case t.process != nil: // its exit says more
		case status.State == "failed":
			return &child.Death{Summary: "the trainer failed: " + status.Error, Lines: t.lastLines()}
		case status.State == "done":
			return fmt.Errorf("the trainer stopped at version %d, as it was started before it could be told the number of batches; start it after this command", status.Version)
		}
	}
	if time.Since(t.changed) < t.timeout {
		return nil
	}
	summary := fmt.Sprintf("the trainer has shown no sign of life for %v (train.trainer_timeout)", t.timeout)
	if t.fresh {
		summary = fmt.Sprintf("the trainer has made no progress for %v (train.trainer_timeout), while %s at version %d", t.timeout, t.status.State, t.status.Version)
	}
	if t.process == nil {
		summary += fmt.Sprintf("; start `memroll-trainer train %s` and this command again", t.dir)
	}
	return &child.Death{Summary: summary, Lines: t.lastLines()}
}

func (t *trainer) lastLines() []string {
	if t.process != nil {
		return t.process.Lines()
	}
	f, err := os.Open(filepath.Join(t.dir, runfolder.TrainerLogFile))
	if err != nil {
		return nil
	}
	defer f.Close()
	_, _ = f.Seek(-8192, io.SeekEnd) // fails on a shorter file, which is then read whole
	text, _ := io.ReadAll(f)
	lines := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
	return lines[max(0, len(lines)-child.TailLines):]
}
