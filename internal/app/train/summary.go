package train

import (
	"fmt"
	"path/filepath"
	"time"

	"github.com/memroll/memroll/internal/app/sample"
	"github.com/memroll/memroll/internal/runfolder"
)

// Summary is the content of summary.json.
type Summary struct {
	sample.Summary
	// Checkpoint is the last one's path within the run folder, and ServedAs
	// the model name under which the servers were left offering it.
	Checkpoint string `json:"checkpoint"`
	ServedAs   string `json:"served_as"`
	runfolder.Hardware
	// BatchesMoved counts the batches that changed the weights, by the trainer's record.
	BatchesMoved *int `json:"batches_moved,omitempty"`
	// Stages counts those of a curriculum. Stage is then that of the last batch.
	Stages int `json:"stages,omitempty"`
	// NoSignal says why the run ended early or moved no weight.
	NoSignal string `json:"no_signal,omitempty"`
	// The rest are absent without held-out tasks. The three means are over the same ones.
	EvalBefore  *float64 `json:"eval_before,omitempty"`
	EvalAfter   *float64 `json:"eval_after,omitempty"`
	EvalBest    *float64 `json:"eval_best,omitempty"`
	BestVersion *int     `json:"best_version,omitempty"`
}

// Text describes the run in dir to a person.
func (s Summary) Text(dir string) (text string) {
	if s.EvalBefore != nil && s.EvalAfter != nil {
		text = fmt.Sprintf("held-out reward: %.3f before, %.3f after; the best is %.3f, at version %d\n", *s.EvalBefore, *s.EvalAfter, *s.EvalBest, *s.BestVersion)
	}
	text += fmt.Sprintf("%d batches trained", s.Batches)
	if s.BatchesMoved != nil && *s.BatchesMoved < s.Batches {
		text += fmt.Sprintf(", of which %d moved the weights", *s.BatchesMoved)
	}
	if s.Stage < s.Stages {
		text += fmt.Sprintf("; the run ended in stage %d of %d", s.Stage, s.Stages)
		if s.NoSignal == "" {
			text += ", and a higher --batches goes on"
		}
	}
	return text + "; the weights are in " + filepath.Join(dir, s.Checkpoint)
}

func (l *loop) summarize(began time.Time) (Summary, error) {
	totals, err := l.Summarize(began)
	s := Summary{Summary: totals, Checkpoint: runfolder.CheckpointName(l.lastBatch()), ServedAs: l.served.Model}
	status, _ := runfolder.ReadTrainerStatus(l.trainer.dir) // the trainer's watcher has reported any error
	s.Hardware = status.Hardware
	if n := len(l.curriculum.stages); n > 1 {
		stage, _ := l.curriculum.of(l.lastBatch())
		s.Stage, s.Stages = stage+1, n
	}
	l.validator.summarize(&s, l.lastBatch())
	return s, err
}

// summarize fills in the held-out rewards of the first, the last and the best version.
func (v *validator) summarize(s *Summary, last int) {
	best, ok := v.best[v.setup]
	if !ok {
		return
	}
	s.BestVersion = &best.Version
	var found []runfolder.Evaluation
	for _, version := range []int{0, last, best.Version} {
		if e, ok := v.results[version]; ok {
			found = append(found, e)
		}
	}
	means, tasks := runfolder.CommonMeans(found...)
	if tasks == 0 {
		return
	}
	byVersion := map[int]*float64{}
	for i, e := range found {
		byVersion[e.Version] = &means[i]
	}
	s.EvalBefore, s.EvalAfter, s.EvalBest = byVersion[0], byVersion[last], byVersion[best.Version]
}
