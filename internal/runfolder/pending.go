package runfolder

// A pending file holds a finished group whole, so that one rename makes it
// durable: a line of JSON (pendingHeader), its task's line, and a batch file of
// that one group. A commit copies the last two parts without decoding them.

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"runtime"

	"github.com/memroll/memroll/internal/platform/atomicfile"
	"github.com/memroll/memroll/internal/platform/jsonl"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trainer_bridge"
	"github.com/memroll/memroll/trajectory"
)

// PendingGroup describes a finished group that is not yet in a batch.
type PendingGroup struct {
	Place  int
	Signal bool
	// OldestVersion is the lowest policy version among its steps.
	OldestVersion int64
}

type pendingHeader struct {
	Format    int    `json:"format"`
	TaskBytes int    `json:"task_bytes"`
	TaskCRC32 uint32 `json:"task_crc32"`
}

// A pendingEntry is all that stays in memory of a pending group.
type pendingEntry struct {
	taskID  string
	metrics Metrics
}

// compressing bounds the encoders, of some megabytes each, when many groups
// finish at once. Waiting for the disk takes no slot.
var compressing = make(chan struct{}, min(runtime.GOMAXPROCS(0), 8))

func writePending(path string, g trajectory.Group, t task.Task, m trainer_bridge.Metadata) error {
	taskText, err := t.Line(format)
	if err != nil {
		return fmt.Errorf("task %q: %w", t.ID, err)
	}
	header, err := jsonl.Encode(pendingHeader{format, len(taskText), crc32.ChecksumIEEE(taskText)})
	if err != nil {
		return err
	}
	return atomicfile.Write(path, func(w io.Writer) error {
		if _, err := w.Write(append(header, taskText...)); err != nil {
			return err
		}
		compressing <- struct{}{}
		defer func() { <-compressing }()
		return writeGroup(w, g, m)
	})
}

// GroupFile returns a batch file that holds one group, which is how a group travels.
func GroupFile(g trajectory.Group, m trainer_bridge.Metadata) ([]byte, error) {
	var file bytes.Buffer
	err := writeGroup(&file, g, m)
	return file.Bytes(), err
}

func writeGroup(w io.Writer, g trajectory.Group, m trainer_bridge.Metadata) error {
	batch, err := trainer_bridge.NewWriter(w, m)
	if err != nil {
		return err
	}
	return cmp.Or(batch.Write(g), batch.Close())
}

// errDamaged marks a fault in a file's content, as opposed to one in reading it.
var errDamaged = errors.New("damaged")

// readPending returns the two parts of a pending file.
func readPending(path string) (taskText []byte, group *trainer_bridge.Reader, _ error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, nil, fileError(path, err)
	}
	first, rest, _ := bytes.Cut(data, []byte("\n"))
	var header pendingHeader
	err = jsonl.Decode(first, format, &header)
	n := header.TaskBytes
	switch {
	case err != nil:
	case n < 0 || n > len(rest):
		err = errors.New("it is cut short")
	case crc32.ChecksumIEEE(rest[:n]) != header.TaskCRC32:
		err = errors.New("its task does not match its checksum")
	default:
		taskText = rest[:n]
		group, err = trainer_bridge.NewReader(bytes.NewReader(rest[n:]), int64(len(rest)-n))
	}
	return taskText, group, contentError(path, err)
}

func contentError(path string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, jsonl.ErrNewer):
		return fileError(path, err)
	}
	return fmt.Errorf("%s is %w: %w", path, errDamaged, err)
}

// PendingGroup reads and checks the pending group at a place.
func (f *Folder) PendingGroup(place int) (Item, error) {
	item := Item{Source: pendingFiles.path(f.dir, place)}
	taskText, r, err := readPending(item.Source)
	if err != nil {
		return item, err
	}
	item.Group, err = r.Group(0)
	err = cmp.Or(jsonl.Decode(taskText, format, &item.Task), err)
	if err == nil && (r.Len() != 1 || item.Group.Place != place || item.Group.TaskID != item.Task.ID || r.Metadata() != f.Metadata()) {
		err = errors.New("it holds a group of another place, task or run")
	}
	return item, contentError(item.Source, err)
}
