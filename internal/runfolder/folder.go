package runfolder

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/jsonl"
	"github.com/memroll/memroll/internal/platform/settings"
	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trainer_bridge"
	"github.com/memroll/memroll/trajectory"
)

// A Folder reads a run folder. It takes no lock and changes nothing, so a run
// may be writing to the folder meanwhile.
type Folder struct {
	dir      string
	manifest storedManifest
}

// Inspect opens the run folder dir for reading.
func Inspect(dir string) (*Folder, error) {
	info, err := os.Stat(dir)
	if err != nil {
		return nil, fault.Input(fmt.Errorf("%w; give the folder that a run wrote with --out", fileError(dir, err)))
	}
	if !info.IsDir() {
		return nil, fault.Inputf("%s is a file; give the run folder, which holds %s", dir, ManifestFile)
	}
	manifest, err := readManifest(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fault.Inputf("%s is not a run folder: it has no %s", dir, ManifestFile)
	}
	if err != nil {
		return nil, err
	}
	return &Folder{dir, manifest}, nil
}

// Dir returns the folder's path.
func (f *Folder) Dir() string { return f.dir }

// Path returns that of a name in the folder.
func (f *Folder) Path(name string) string { return filepath.Join(f.dir, name) }

// Metadata returns the metadata of the run's batch files.
func (f *Folder) Metadata() trainer_bridge.Metadata { return f.manifest.Metadata }

// GroupsPerBatch returns the size of a full batch.
func (f *Folder) GroupsPerBatch() int { return f.manifest.GroupsPerBatch }

// Scoring returns which version of the rules scored each place.
func (f *Folder) Scoring() Scoring {
	if len(f.manifest.Scoring) == 0 {
		return Scoring{{Version: 1}}
	}
	return slices.Clone(f.manifest.Scoring)
}

// RewardSettings returns the settings under which the run's groups were scored.
// It fails if they name a term or a credit that this program lacks.
func (f *Folder) RewardSettings() (reward.Settings, error) {
	m, s := f.Metadata(), settings.Default[reward.Settings]()
	stored := map[string]string{}
	maps.Copy(stored, f.manifest.Pinned)
	// A folder never names code to run or a server to call.
	delete(stored, "reward.function")
	delete(stored, "reward.url")
	stored["reward.metric"], stored["reward.advantage"] = m.Reward, m.Advantage
	stored["reward.terms"], stored["reward.credit"] = m.Terms, cmp.Or(m.Credit, string(reward.CreditOutcome))
	for _, setting := range settings.Of("reward", &s) {
		text, ok := stored[setting.Key]
		if !ok {
			continue
		}
		if err := setting.SetPin(text); err != nil {
			return s, fault.Inputf("%s: %w; use the program that made the run", f.Path(ManifestFile), err)
		}
	}
	return s, nil
}

// Manifest returns what the run was last opened with.
func (f *Folder) Manifest() (Manifest, error) {
	s := f.manifest
	m := Manifest{GroupsPerBatch: s.GroupsPerBatch, Metadata: s.Metadata, Pinned: maps.Clone(s.Pinned), Files: map[string][]byte{}, AddedSettings: s.AddedSettings}
	for _, name := range append([]string{ConfigFile}, s.Files...) {
		data, err := os.ReadFile(f.Path(name))
		if err != nil {
			return Manifest{}, fileError(f.Path(name), err)
		}
		m.Files[name] = data
	}
	m.Config = m.Files[ConfigFile]
	delete(m.Files, ConfigFile)
	return m, nil
}

// Owns reports whether a path within the folder is the run's or its trainer's to write.
func (f *Folder) Owns(name string) bool {
	return reserved(name) || slices.Contains(f.manifest.Files, filepath.ToSlash(filepath.Clean(name)))
}

// Batches returns the numbers of the batch files that are there, ascending.
func (f *Folder) Batches() ([]int, error) { return batchFiles.list(f.dir) }

// CountBatches returns the number of batches. It fails if one is missing before the last.
func (f *Folder) CountBatches() (int, error) {
	numbers, err := f.Batches()
	for i, n := range numbers {
		if n != i+1 {
			return 0, fmt.Errorf("%s is missing, though %s is there", f.Path(BatchName(i+1)), BatchName(n))
		}
	}
	return len(numbers), err
}

// PendingPlaces returns the places that have a file in pending/, ascending.
// After a kill, some may be in the last batch or set aside as well.
func (f *Folder) PendingPlaces() ([]int, error) { return pendingFiles.list(f.dir) }

// A Batch is an open batch file.
type Batch struct {
	*trainer_bridge.Reader
	file *os.File
}

// OpenBatch opens batch n, and refuses it if its metadata is not the run's.
func (f *Folder) OpenBatch(n int) (*Batch, error) {
	path := batchFiles.path(f.dir, n)
	file, err := os.Open(path)
	if err != nil {
		return nil, fileError(path, err)
	}
	r, err := f.readBatch(file)
	if err != nil {
		_ = file.Close()
		return nil, fileError(path, err)
	}
	return &Batch{r, file}, nil
}

func (f *Folder) readBatch(file *os.File) (*trainer_bridge.Reader, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	r, err := trainer_bridge.NewReader(file, info.Size())
	if err != nil {
		return nil, err
	}
	if r.Len() == 0 {
		return nil, errors.New("it holds no groups")
	}
	var unlike []string
	for _, c := range differences(f.Metadata().Values(), r.Metadata().Values()) {
		unlike = append(unlike, fmt.Sprintf("%s is %s, not %s", c.name, c.now, c.old))
	}
	if unlike != nil {
		return nil, fmt.Errorf("its metadata is not that of %s: %s", ManifestFile, strings.Join(unlike, "; "))
	}
	return r, nil
}

// Record returns group i as Arrow holds it. It checks nothing, so Group must
// have read that group without an error.
func (b *Batch) Record(i int) (arrow.RecordBatch, error) {
	r, err := ipc.NewFileReader(b.file)
	if err != nil {
		return nil, err
	}
	return r.RecordBatchAt(i)
}

// Source names group i in a message.
func (b *Batch) Source(i int) string { return fmt.Sprintf("%s, record batch %d", b.file.Name(), i) }

// Close closes the file.
func (b *Batch) Close() error { return b.file.Close() }

// An Item is a stored group and its task.
type Item struct {
	Group trajectory.Group
	Task  task.Task
	// Source names where the group is stored.
	Source string
}

// Items yields the groups of batch n in order, one in memory at a time. It goes
// on after an error where it can; if only the task is at fault, the group is set.
func (f *Folder) Items(n int) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		batch, err := f.OpenBatch(n)
		if err != nil {
			yield(Item{}, err)
			return
		}
		defer batch.Close()
		path := taskFiles.path(f.dir, n)
		next, stop := iter.Pull2(jsonl.Lines(path))
		defer stop()
		var fileErr error // the same for each group left, so that a caller can report it once
		for i := range batch.Len() {
			l, err, ok := next()
			if !ok {
				err = errors.New("it has fewer tasks than the batch has groups")
			}
			if err != nil && fileErr == nil {
				fileErr = fileError(path, err)
			}
			err = fileErr
			item := Item{Source: batch.Source(i)}
			var groupErr error
			item.Group, groupErr = batch.Group(i)
			if groupErr != nil {
				err = fmt.Errorf("%s: %w", item.Source, groupErr)
			} else if err == nil {
				item.Task, err = taskOf(item.Group, l)
			}
			if !yield(item, err) {
				return
			}
		}
		if l, err, ok := next(); ok && err == nil {
			yield(Item{}, l.Wrap(errors.New("it has more tasks than the batch has groups")))
		}
	}
}

func taskOf(g trajectory.Group, l jsonl.Line) (task.Task, error) {
	var t task.Task
	err := jsonl.Decode(l.Text, format, &t)
	if err == nil && t.ID != g.TaskID {
		err = fmt.Errorf("this is task %q, but group %q is of task %q", t.ID, g.ID, g.TaskID)
	}
	if err != nil {
		return task.Task{}, l.Wrap(err)
	}
	return t, nil
}

// Asides yields the records of set_aside.jsonl, and an error for each bad line.
func (f *Folder) Asides() iter.Seq2[Aside, error] {
	return jsonl.Records(f.Path(AsideFile), func(text []byte) (Aside, error) {
		l := asideLine{Aside: Aside{Place: -1}}
		if err := jsonl.Decode(text, format, &l); err != nil {
			return Aside{}, err
		}
		return l.Aside, l.check()
	})
}

// A MetricsLine is a line of metrics.jsonl.
type MetricsLine struct {
	Metrics
	// Text is the line as it stands, extra keys included.
	Text []byte
}

// Metrics yields the lines of metrics.jsonl, and an error for each bad one.
func (f *Folder) Metrics() iter.Seq2[MetricsLine, error] {
	return jsonl.Records(f.Path(MetricsFile), func(text []byte) (MetricsLine, error) {
		l := MetricsLine{Metrics{FirstPlace: -1, LastPlace: -1}, text}
		if err := jsonl.Decode(text, format, &l.Metrics); err != nil {
			return MetricsLine{}, err
		}
		if l.Batch < 1 || !l.follows(0) {
			return MetricsLine{}, errors.New("it does not describe a batch")
		}
		return l, nil
	})
}
