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
// [Config.ExtraAnswerTries] steps in a row. The environment then gets the zero Move.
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

// A family is the environments that share their templates and their moves.
type family struct {
	Traits
	prepare func(*Env, task.View) (plan, error)
	// trials are scenes in which its templates are tried when an [Env] is made.
	trials func(*Env) []trial
}

// familyOf tells the two built-in environments from all others, each of which is a [Kind].
func familyOf(name string) *family {
	switch name {
	case task.Documents:
		return &documentFamily
	case task.Web:
		return &webFamily
	}
	return &playFamily
}

// TraitsOf returns those of the environment that a task names.
func TraitsOf(name string) Traits {
	t := familyOf(name).Traits
	t.Phases, t.Moves = slices.Clone(t.Phases), slices.Clone(t.Moves)
	return t
}

// NeedTools reports whether any of the named environments needs [Parts.Tools].
func NeedTools(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return familyOf(name).NeedsTools })
}

// A plan is the work that all attempts at one task share.
type plan interface {
	// start begins an attempt, beside the episode's memory.
	start(*ops.Memory) attempt
	// only returns the plan of an episode that has one question left.
	only(question string) plan
	// shortest returns the scenes of the shortest episode, with nothing found yet.
	shortest() []scene
	limits() limits
}

type limits struct {
	// moves is the most moves in an episode, and webCalls the most calls among them.
	moves, webCalls int
	// growth is the most tokens by which a prompt outgrows its scene in the shortest episode.
	growth int
}

// An attempt is an environment together with the way in which it is prompted.
type attempt interface {
	Environment
	stage() stage
	// fill sets the environment's own template fields. observation is the mark of that text.
	fill(v *stepView, observation string, texts *slots)
}

// A scene is an attempt at some point, and what it shows there.
type scene struct {
	attempt
	observation string
}

// A position is a point of a task, at which its episodes share the start of their prompts.
type position struct {
	phase trajectory.Phase // also names the template
	index int
}

// A stage is the rules at the point where an attempt stands.
type stage struct {
	position
	// shared says that every episode has the same observation at this position.
	shared bool
	// extraTries is how many replies in a row may lack a move.
	extraTries int
	// barred are the operations that are in the wrong phase here.
	barred []trajectory.Op
	// isMove reports whether an action counts as the reply's move.
	isMove func(trajectory.Action) bool
	// fresh says that what was refused before the last move is not shown here.
	fresh bool
}

// appliedMove is the usual [stage.isMove].
func appliedMove(a trajectory.Action) bool {
	return a.Outcome == trajectory.Applied && !a.Op.OnMemory()
}
