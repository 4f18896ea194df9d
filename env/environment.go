package env

import (
	"context"
	"slices"

	"github.com/memroll/memroll/ops"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// Environment is what a policy faces besides its memory, in one attempt at one
// task. Its methods alternate, beginning with Observe, and are never called
// concurrently. If it is an [io.Closer], it is closed when the attempt is over.
//
// Whatever the policy writes must get an observation and a reward. An error
// says that the environment itself failed: the policy is never shown it, and it
// is never a reward. Package envtest holds an environment to this contract.
type Environment interface {
	// Observe returns what the policy faces now. A prompt shows that and the
	// memory, and no earlier observation. It may be called again before the next
	// Step, also after an error, and must then give the same text.
	Observe(ctx context.Context) (string, error)
	// Step carries out the policy's move. After an error the attempt is lost.
	Step(ctx context.Context, move Move) (reward float64, done bool, err error)
}

// Move is the action of a reply that is meant for the environment. A policy
// that wants to search its memory first may reply without one, for
// [Config.ExtraAnswerTries] steps in a row. The environment then gets the zero
// Move, as it does for all the moves that are left after [Episode.Forfeit].
type Move struct {
	// Op is [trajectory.Act] in any environment that is not built in.
	Op trajectory.Op
	// Text is what stands between the tags, without outer white space.
	Text string
}

// Traits are what an environment says of itself.
type Traits struct {
	// Phases are those that its steps can have.
	Phases []trajectory.Phase
	// Moves are the operations that it adds to [trajectory.Ops].
	Moves []trajectory.Op
	// NeedsTools says that it cannot be played without [Parts.Tools].
	NeedsTools bool
}

// TraitsOf returns those of the environment that a task names.
func TraitsOf(name string) Traits {
	switch name {
	case task.Documents:
		return Traits{Phases: []trajectory.Phase{trajectory.PhaseRead, trajectory.PhaseAnswer}}
	case task.Web:
		return Traits{Phases: []trajectory.Phase{trajectory.PhaseAct}, Moves: trajectory.WebOps(), NeedsTools: true}
	}
	return Traits{Phases: []trajectory.Phase{trajectory.PhasePlay}, Moves: []trajectory.Op{trajectory.Act}}
}

// NeedTools reports whether any of the named environments needs [Parts.Tools].
func NeedTools(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return TraitsOf(name).NeedsTools })
}

// A prompted environment also says how its steps are prompted. The
// implementations are [reader], [browser] and [player].
type prompted interface {
	Environment
	// start returns a copy of one that has taken no step, beside an episode's memory.
	start(*ops.Memory) prompted
	// only returns one that has just that question left.
	only(question string) prompted
	limits() limits
	rules() rules
	// fill sets the environment's own template fields. observation is the mark of that text.
	fill(v *stepView, observation string)
}

// limits bound a whole episode.
type limits struct {
	// moves is the most moves, and webCalls the most calls among them.
	moves, webCalls int
	// unknownTokens is the most that an observation adds to a prompt, if it is not shared.
	unknownTokens int
}

// A position is a point of a task, at which its episodes share the start of their prompts.
type position struct {
	phase trajectory.Phase // also names the template
	index int
}

// rules are those of the move that is due.
type rules struct {
	position
	// shared says that every episode has the same observation at this position.
	shared bool
	// extraTries is how many replies in a row may lack a move.
	extraTries int
	// barred are the operations that are in the wrong phase here.
	barred []trajectory.Op
	// isMove reports whether an action counts as the reply's move.
	isMove func(trajectory.Action) bool
	// forgetsRefusals says that what was refused before the last move is not shown here.
	forgetsRefusals bool
}

// appliedMove is the usual [rules.isMove].
func appliedMove(a trajectory.Action) bool {
	return a.Outcome == trajectory.Applied && !a.Op.OnMemory()
}
