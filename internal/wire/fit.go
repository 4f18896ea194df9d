package wire

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/rollout"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// Measure returns the size of a task's episodes.
func (p *Prompts) Measure(t task.Task) (env.Size, error) {
	prepared, err := p.offline.Prepare(t.View())
	if err != nil {
		return env.Size{}, fault.Input(err)
	}
	size, err := prepared.Size()
	return size, fault.Input(err)
}

// Fit compares a task's prompts, and a completion, with a context of the given
// length. It is an error if they do not fit even with an empty memory.
func Fit(taskID string, size env.Size, completion, context int) (warning string, err error) {
	switch {
	case context == 0:
		return "the server does not give its context length, so prompts cannot be budgeted; set policy.context_tokens", nil
	case size.Longest+completion > context:
		return "", fault.Inputf("task %s has a prompt of %d tokens, which with sampling.max_tokens %d does not fit the context of %d; lower env.chunk_tokens or sampling.max_tokens, or %s",
			taskID, size.Longest, completion, context, rollout.LongerContext)
	case size.LongestFull+completion > context:
		return fmt.Sprintf("with a full memory, prompt and completion can take about %d tokens and the context has %d; such a step gets a shorter completion, and a trajectory whose memory fills the context ends there",
			size.LongestFull+completion, context), nil
	}
	return "", nil
}

// MemoryWarning is for templates under which nothing saved is ever shown. A
// run with a web back end may have tasks of both kinds.
func (a Assets) MemoryWarning(c *config.Config) string {
	dropped := c.Env.Dropped()
	if slices.Contains(dropped, trajectory.Read) && slices.Contains(dropped, trajectory.Scratchpad) {
		return "" // there is nothing to show
	}
	var blind []string
	if !a.showsMemory("read", "answer") {
		blind = append(blind, "tasks with documents (read.tmpl, answer.tmpl)")
	}
	if c.Web.On() && !a.showsMemory("act") {
		blind = append(blind, "web tasks (act.tmpl)")
	}
	if blind == nil {
		return ""
	}
	return "the templates show neither {{.Scratchpad}} nor {{.Entries}}, so the policy never sees its memory in " + strings.Join(blind, " or in ")
}

// memoryField does not match .ScratchpadTokens, which describes an action.
var memoryField = regexp.MustCompile(`\.(Scratchpad|Entries)\b`)

func (a Assets) showsMemory(steps ...string) bool {
	used := ""
	for _, name := range steps {
		used += a.Templates[name]
	}
	for _, part := range []string{"actions", "memory"} {
		if strings.Contains(used, `"`+part+`"`) {
			used += a.Templates[part]
		}
	}
	return memoryField.MatchString(used)
}
