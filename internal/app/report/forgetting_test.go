package report

import (
	"fmt"
	"testing"

	"github.com/memroll/memroll/internal/testkit/scripted"
)

func TestForgettingIsDrawnBesideWhatShouldBeKept(t *testing.T) {
	c := simulate(t, scripted.WithdrawingTasks(t), scripted.Forgetful, "eval.systems=crud", "env.chunk_documents=1", "env.scratchpad_tokens=64")
	w := report(t, Options{Dirs: []string{evaluate(t, c)}})
	for title, want := range map[string]string{
		"Withdrawn values kept in memory": "[62.5]", "Withdrawn values said in an answer": "[25.0]", "Accuracy on what should be kept": "[100.0]",
	} {
		if b := w.chart(title).Bars[0]; fmt.Sprintf("%.1f", b.Values) != want || len(b.Interval) != 3 {
			t.Errorf("%s: got %+v, want %s", title, b, want)
		}
	}
}
