package runfolder

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/memroll/memroll/internal/platform/atomicfile"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/jsonl"
)

// Stages is a run's curriculum, whose last stage is the run's own tasks. It is
// empty for a run with none. A start or an end, once stored, never changes.
type Stages []Stage

// A Stage is what was asked of one stage, and what has become of it.
type Stage struct {
	// Tasks is their fingerprint.
	Tasks       string   `json:"tasks"`
	UntilBatch  int      `json:"until_batch,omitempty"`
	UntilReward *float64 `json:"until_reward,omitempty"`

	Start *StageStart `json:"start,omitempty"`
	End   *StageEnd   `json:"end,omitempty"`
}

// StageStart is a stage's first place, and the position in its list of that place's task.
type StageStart struct {
	Place int `json:"place"`
	Task  int `json:"task"`
}

// StageEnd is a stage's last batch. If a level ended it, Version reached that with Reward.
type StageEnd struct {
	Batch   int      `json:"batch"`
	Version *int     `json:"version,omitempty"`
	Reward  *float64 `json:"reward,omitempty"`
}

type stagesFile struct {
	Format int    `json:"format"`
	Stages Stages `json:"stages"`
}

// Of returns the stage of a batch that has been begun, from 1. It is 0 if there are none.
func (s Stages) Of(batch int) int {
	return 1 + slices.IndexFunc(s, func(stage Stage) bool { return stage.End == nil || batch <= stage.End.Batch })
}

// Until says what ends the stage.
func (s Stage) Until() string {
	switch {
	case s.UntilReward != nil && s.UntilBatch > 0:
		return fmt.Sprintf("until held-out reward %v or batch %d", *s.UntilReward, s.UntilBatch)
	case s.UntilReward != nil:
		return fmt.Sprintf("until held-out reward %v", *s.UntilReward)
	case s.UntilBatch > 0:
		return fmt.Sprintf("until batch %d", s.UntilBatch)
	}
	return "until the run ends"
}

func (s Stages) check() error {
	for i := 1; i < len(s); i++ {
		before, stage := s[i-1], s[i]
		if stage.Start != nil && (before.Start == nil || before.End == nil || stage.Start.Place < before.Start.Place || stage.Start.Task < 0) ||
			stage.End != nil && (before.End == nil || stage.End.Batch < before.End.Batch) {
			return fmt.Errorf("stage %d does not follow on from stage %d", i+1, i)
		}
	}
	if len(s) < 2 || s[len(s)-1].End != nil || s[0].Start != nil && *s[0].Start != (StageStart{}) {
		return errors.New("its stages must begin at place 0, and the last must have no end")
	}
	return nil
}

// changes describes what a resume must keep of s and now does not: the tasks of
// each stage that was begun, and what ended each that is over.
func (s Stages) changes(now Stages) (found []string) {
	switch {
	case len(s) > 0 && len(now) == 0:
		return []string{"train.stages was set and is now empty"}
	case len(s) == 0 && len(now) > 0:
		return []string{"train.stages was empty and is now set"}
	}
	for i, was := range s {
		switch {
		case was.Start == nil && was.End == nil:
		case i >= len(now):
			found = append(found, fmt.Sprintf("stage %d was begun and is now missing from train.stages", i+1))
		case was.Tasks != now[i].Tasks:
			found = append(found, fmt.Sprintf("stage %d was begun on %q and now has %q", i+1, was.Tasks, now[i].Tasks))
		case was.End != nil && was.Until() != now[i].Until():
			found = append(found, fmt.Sprintf("stage %d ran %s and is now to run %s", i+1, was.Until(), now[i].Until()))
		}
	}
	return found
}

// after returns s with the starts and ends that old has.
func (s Stages) after(old Stages) Stages {
	s = slices.Clone(s)
	for i := range min(len(s), len(old)) {
		s[i].Start, s[i].End = old[i].Start, old[i].End
	}
	return s
}

// Stages reads the run's stages. They hold for every batch that was there before the call.
func (f *Folder) Stages() (Stages, error) {
	var file stagesFile
	text, err := os.ReadFile(f.Path(StagesFile))
	if err == nil {
		err = jsonl.Decode(text, format, &file)
	}
	if err == nil {
		err = file.Stages.check()
	}
	if ignoreMissing(err) != nil {
		return nil, fault.Input(fileError(f.Path(StagesFile), err))
	}
	return file.Stages, nil
}

// WriteStages replaces the run's stages, durably.
func (r *Run) WriteStages(s Stages) error {
	if len(s) == 0 {
		return nil
	}
	if err := atomicfile.WriteJSON(r.Path(StagesFile), stagesFile{format, s}); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stages = slices.Clone(s)
	return nil
}
