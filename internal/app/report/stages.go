package report

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/samber/lo"

	"github.com/memroll/memroll/internal/app/report/trace"
	"github.com/memroll/memroll/internal/runfolder"
)

// stage is one of a curriculum, with the batches that the run has of it so far.
type stage struct {
	runfolder.Stage
	first, last int // none if first is above last
	// heldOut has the scores on tasks of its own, under their latest setup.
	heldOut []runfolder.Evaluation
}

// A boundary is where a stage begins, after the batch or version At. Its colour
// is that of its setting, or -1 if every run has it.
type boundary struct {
	key
	At int `json:"at"`
}

func (h *history) readStages(ctx context.Context) {
	stored, err := h.run.Stages()
	h.note(err)
	first := 1
	for _, s := range stored {
		last := h.last.Batch
		if s.End != nil {
			last = min(last, s.End.Batch)
		}
		h.stages, first = append(h.stages, stage{Stage: s, first: first, last: last}), last+1
	}
	h.note(trace.EachRecord(ctx, filepath.Join(h.dir, runfolder.StageEvalFile), func(e runfolder.Evaluation) {
		if e.Stage < 1 || e.Stage > len(h.stages) {
			return
		}
		s := &h.stages[e.Stage-1]
		if len(s.heldOut) > 0 && s.heldOut[0].Setup != e.Setup {
			s.heldOut = nil
		}
		s.heldOut = append(s.heldOut, e)
	}))
}

func (h *history) boundaries(color int) (all []boundary) {
	for i, s := range h.stages {
		if s.first > 1 && s.first <= s.last {
			all = append(all, boundary{key{fmt.Sprint("stage ", i+1), color}, s.first - 1})
		}
	}
	return all
}

// markStages gives every curve the runs' boundaries.
func (t *tab) markStages(settings []setting) {
	var all []boundary
	for color, s := range settings {
		for _, h := range s.runs {
			for _, b := range h.boundaries(-1) {
				if !lo.EveryBy(runsOf(settings), func(other *history) bool { return slices.Contains(other.boundaries(-1), b) }) {
					b.Color = color
				}
				all = append(all, b)
			}
		}
	}
	all = lo.Uniq(all)
	slices.SortStableFunc(all, func(a, b boundary) int { return cmp.Compare(a.At, b.At) })
	for _, s := range t.Sections {
		for i := range s.Charts {
			if len(s.Charts[i].Lines) > 0 {
				s.Charts[i].Stages = all
			}
		}
	}
}

// describeStages returns the curves of the stages' own held-out tasks, and a table of the stages if there are any.
func describeStages(runs []*history) (chart, []table) {
	rows := [][]string{{"run", "stage", "batches", "lasts", "level reached"}}
	own := chart{Title: "Reward on the stages' own held-out tasks", Unit: "mean reward", X: "policy version (batches trained on)", Top: 1,
		Caption: "Each stage has other tasks, so its line does not compare with another's."}
	for _, h := range runs {
		for i, stage := range h.stages {
			batches, reached := "none", ""
			if stage.first <= stage.last {
				batches = fmt.Sprintf("%d to %d", stage.first, stage.last)
			}
			if end := stage.End; end != nil && end.Version != nil && end.Reward != nil {
				reached = fmt.Sprintf("%.3f at version %d", *end.Reward, *end.Version)
			}
			rows = append(rows, []string{h.name, fmt.Sprint(i + 1), batches, stage.Until(), reached})
			if len(runs) == 1 && len(stage.heldOut) > 0 {
				points := lo.Map(stage.heldOut, func(e runfolder.Evaluation, _ int) []float64 { return heldOutPoint(e) })
				slices.SortFunc(points, slices.Compare)
				own.Lines = append(own.Lines, line{key{fmt.Sprint("stage ", i+1), i}, points})
			}
		}
	}
	if len(rows) == 1 {
		return own, nil
	}
	return own, []table{{Rows: rows}}
}
