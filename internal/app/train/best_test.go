package train

import (
	"slices"
	"testing"

	"github.com/memroll/memroll/internal/runfolder"
)

func TestFailedTasksDoNotMakeAVersionTheBest(t *testing.T) {
	v := validator{results: map[int]runfolder.Evaluation{}, best: map[string]runfolder.Evaluation{}}
	v.note(runfolder.Evaluation{Version: 10, Reward: 0.8, Tasks: 100})
	v.note(runfolder.Evaluation{Version: 20, Reward: 1, Tasks: 3, Failed: 97})
	if kept := v.keep(); !slices.Equal(kept, []int{10}) {
		t.Errorf("it keeps %v", kept)
	}
	v.note(runfolder.Evaluation{Version: 30, Reward: 0.9, Tasks: 99, Failed: 1})
	if kept := v.keep(); !slices.Equal(kept, []int{30}) {
		t.Errorf("it keeps %v", kept)
	}
}

func TestFailedTasksDoNotRaiseANegativeMean(t *testing.T) {
	v := validator{results: map[int]runfolder.Evaluation{}, best: map[string]runfolder.Evaluation{}}
	v.note(runfolder.Evaluation{Version: 10, Reward: -2, Tasks: 3, Rewards: []*float64{new(-2.0), new(-2.0), new(-2.0)}})
	v.note(runfolder.Evaluation{Version: 20, Reward: -3, Tasks: 1, Failed: 2, Rewards: []*float64{new(-3.0), nil, nil}})
	if kept := v.keep(); !slices.Equal(kept, []int{10}) {
		t.Errorf("it keeps %v", kept)
	}
}
