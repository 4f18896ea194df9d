package report

import (
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

func TestTheViewerSaysWhereAMemoryOverflowed(t *testing.T) {
	// The second chunk's step fills the context, so no member sees the third.
	note := strings.Repeat("7", 1300)
	c := simulate(t, scripted.Tasks(t, 0, 1), func(c simvllm.Call) string {
		if strings.Contains(c.Prompt, "Bo0 lives") {
			return "<update_scratchpad>" + note + "</update_scratchpad><read_memory>note</read_memory>"
		}
		return "<create_memory>note " + note + "</create_memory>"
	}, "env.chunk_documents=1", "sampling.max_tokens=1500", "env.scratchpad_tokens=1500", "policy.context_tokens=3500")
	for id, dir := range map[string]string{"0": rollOut(t, c), "t0/q0": evaluate(t, c)} {
		steps := must(Find(t.Context(), dir, id, "")).Members[0].Steps
		if steps[1].Stage.Title != "Chunk 2 of 3" || steps[1].Chunk == nil || steps[0].Warning != "" || !strings.Contains(steps[len(steps)-1].Warning, "filled the context") {
			t.Errorf("%s: %.900v", id, steps)
		}
	}
}
