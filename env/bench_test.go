package env_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// BenchmarkEpisode is one member of a group whose task is already prepared.
func BenchmarkEpisode(b *testing.B) {
	view := task.View{Questions: []string{"Who?", "Where?"}}
	for i := range 8 {
		view.Passages = append(view.Passages, task.Passage{Text: strings.Repeat(fmt.Sprint("Ada moved ", i, " times. "), 200)})
	}
	prepared := must(must(env.New(configured(nil), parts(tokenizertest.New(b)))).Prepare(view))
	replies := map[trajectory.Phase]string{
		trajectory.PhaseRead:   "<create_memory>Ada moved.</create_memory><create_memory>Bo stayed.</create_memory><read_memory>Ada</read_memory>",
		trajectory.PhaseAnswer: "<update_scratchpad>Two people.</update_scratchpad><answer>Ada</answer>",
	}
	b.ReportAllocs()
	for b.Loop() {
		for ep := prepared.Reset(); !ep.Done(); {
			must(ep.Step(replies[must(ep.Observe(b.Context())).Phase]))
		}
	}
}
