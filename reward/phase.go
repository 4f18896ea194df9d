package reward

import (
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// Phase says which steps of document QA carry loss. The zero value is [PhaseAll].
type Phase string

// The phases that can be trained.
const (
	PhaseAll    Phase = "all"
	PhaseRead         = Phase(trajectory.PhaseRead)
	PhaseAnswer       = Phase(trajectory.PhaseAnswer)
)

// Label returns p as a batch file's metadata has it, which is empty for the default.
func (p Phase) Label() string {
	if p == PhaseAll {
		return ""
	}
	return string(p)
}

// Trains reports whether a step carries loss.
func (p Phase) Trains(s trajectory.Step) bool { return p.Label() == "" || p == Phase(s.Phase) }

// Check refuses environments whose tasks have no such phase.
func (p Phase) Check(environments ...string) error {
	for _, name := range environments {
		if p.Label() != "" && name != task.Documents {
			return fault.Inputf("reward.phase is %s, and tasks of the environment %s have no such steps; leave it and --answerer out, or give only document tasks", p, name)
		}
	}
	return nil
}
