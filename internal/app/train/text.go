package train

import (
	"fmt"
	"path/filepath"
)

// Text describes the run in dir to a person.
func (s Summary) Text(dir string) (text string) {
	if s.EvalBefore != nil && s.EvalAfter != nil {
		text = fmt.Sprintf("held-out reward: %.3f before, %.3f after; the best is %.3f, at version %d\n", *s.EvalBefore, *s.EvalAfter, *s.EvalBest, *s.BestVersion)
	}
	text += fmt.Sprintf("%d batches trained", s.Batches)
	if s.BatchesMoved != nil && *s.BatchesMoved < s.Batches {
		text += fmt.Sprintf(", of which %d moved the weights", *s.BatchesMoved)
	}
	return text + "; the weights are in " + filepath.Join(dir, s.Checkpoint)
}
