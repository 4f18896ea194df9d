package tasklist

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/jsonl"
	"github.com/memroll/memroll/task"
)

// TrainedFile holds the digests of a run's training tasks, and none of their
// text. A training run's folder has it, and so has each of its checkpoints.
const TrainedFile = "trained_on.json"

const trainedFormat = 1

type trainedFile struct {
	Format int           `json:"format"`
	Tasks  []TrainedTask `json:"tasks"`
}

// TrainedTask is one task of a [TrainedFile]. Demonstrations carry it to the
// trainer, so that a warm start has such a file too.
type TrainedTask struct {
	ID        string   `json:"id"`
	Questions []string `json:"questions"`
	Parts     []string `json:"parts,omitempty"`
}

// TrainedOn returns the record of t.
func TrainedOn(t task.Task) *TrainedTask {
	questions, parts := Digests(t)
	return &TrainedTask{t.ID, questions, parts}
}

// Trained returns the content of [TrainedFile] for a run on tasks. It includes
// the record of the model that the run starts from, if that is a folder with one.
// Of further lists it has the tasks that bring something new.
func Trained(model string, tasks Tasks, further ...Tasks) ([]byte, error) {
	file, err := readTrained(filepath.Join(model, TrainedFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	file.Format = trainedFormat
	err = each(tasks, func(t task.Task) { file.Tasks = append(file.Tasks, *TrainedOn(t)) })
	if err != nil {
		return nil, err
	}
	if len(further) > 0 {
		err = file.addNew(further)
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(file)
}

func (f *trainedFile) addNew(lists []Tasks) error {
	var seen Seen
	for _, t := range f.Tasks {
		seen.Add(t.ID, t.Questions, t.Parts)
	}
	for _, list := range lists {
		err := each(list, func(t task.Task) {
			if record := TrainedOn(t); seen.addNew(*record) {
				f.Tasks = append(f.Tasks, *record)
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// AddTrained notes the tasks in a [TrainedFile]. If there is none at path, the
// error wraps fs.ErrNotExist.
func (s *Seen) AddTrained(path string) error {
	file, err := readTrained(path)
	for _, t := range file.Tasks {
		s.Add(t.ID, t.Questions, t.Parts)
	}
	return err
}

func readTrained(path string) (trainedFile, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return trainedFile{}, fault.Input(err)
	}
	var file trainedFile
	// A field of another type is an error, and the format is read all the same.
	err = json.Unmarshal(data, &file)
	switch {
	case file.Format > trainedFormat:
		return trainedFile{}, fault.Inputf("%s has format %d, and this release reads format %d; upgrade memroll", path, file.Format, trainedFormat)
	case err != nil || file.Format < 1:
		return trainedFile{}, fault.Inputf("%s is damaged; copy it again from the run's folder", path)
	}
	return file, nil
}

// AddBatch notes the tasks in one file of a run folder's tasks/, where they may repeat.
func (s *Seen) AddBatch(path string) error {
	for line, err := range jsonl.Lines(path) {
		if err != nil {
			return fault.Input(err)
		}
		var t task.Task
		if err := json.Unmarshal(line.Text, &t); err != nil {
			return fault.Input(line.Wrap(err))
		}
		s.AddTask(t)
	}
	return nil
}
