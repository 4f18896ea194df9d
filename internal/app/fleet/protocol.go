// Package fleet spreads a run's groups over worker processes, through NATS.
//
// Its invariant: the coordinator alone knows who holds which group, as a lease
// that is never given out twice, and takes a result only under a lease that
// still stands. So each group is committed once, whoever dies or wakes up late.
//
// The protocol is level-triggered. A worker sends its whole state in each heartbeat
// and gets back all that it should hold, so no message needs to arrive, or to
// arrive once. Settings, tasks and groups, which may be larger than a message,
// go through JetStream's object store and are put there again if it loses them.
package fleet

import (
	"time"

	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/platform/timeuse"
)

// The subjects, under "memroll.<fleet's name>.".
const (
	heartbeatSubject = "beat"
	callSubject      = "call"
	statusSubject    = "status"
	ownerSubject     = "claim"
	// pingSubject asks all workers for a heartbeat now; with ".<id>", one worker.
	pingSubject = "nudge"
)

func setupObject(session string) string { return "setup-" + session }
func groupObject(lease string) string   { return "group-" + lease }

// buildInfo begins every heartbeat. Its keys, and those of refusal, stay the same in
// every release, so that any two releases can tell that they differ.
type buildInfo struct {
	Release string `json:"release"`
	Commit  string `json:"commit,omitempty"`
	Name    string `json:"name"`
}

type refusal struct {
	Refused string `json:"refused,omitempty"`
}

// heartbeat is a worker's state.
type heartbeat struct {
	buildInfo
	ID string `json:"id"`
	// Seq rises with each heartbeat, so that a late one cannot undo a newer one.
	Seq int64 `json:"seq"`
	// Session is the coordinator that the rest concerns.
	Session string `json:"session"`
	// StoreFails asks for the object store and its setup to be looked after.
	StoreFails bool `json:"store_fails,omitempty"`
	// Capacity is how many unfinished groups it would hold.
	Capacity int                `json:"capacity"`
	Outcomes map[string]outcome `json:"outcomes,omitempty"` // by lease
	// Replicas is nil until the worker is set up.
	Replicas *replicas.Report `json:"replicas,omitempty"`
	Policy   replicas.Status  `json:"policy"`
	Waiting  timeuse.Waiting  `json:"waiting"`
	Calls    callState        `json:"calls"`
	// Leaving gives back every other lease. Failure says why, if it is for one.
	Leaving bool   `json:"leaving,omitempty"`
	Failure string `json:"failure,omitempty"`
}

// outcome is what became of a lease. The zero value says that its group is stored.
type outcome struct {
	// Failed says why the task gave no group although the servers work.
	Failed string `json:"failed,omitempty"`
	// Returned says why the worker could not try.
	Returned string `json:"returned,omitempty"`
}

// assignment is the reply to a heartbeat.
type assignment struct {
	refusal
	// Session differs for each coordinator process. A worker that sees a new
	// one drops all that it holds.
	Session  string `json:"session"`
	Finished bool   `json:"finished,omitempty"`
	// Leases are all the groups that the worker should be sampling.
	Leases []grant       `json:"leases,omitempty"`
	View   replicas.View `json:"view"`
	// Silence is how long the coordinator waits for a worker. With Fenced the
	// weights may change once it has given up, so the worker must stop sooner.
	Silence time.Duration `json:"silence"`
	Fenced  bool          `json:"fenced,omitempty"`
}

type grant struct {
	Lease   string `json:"lease"`
	Place   int    `json:"place"`
	Task    string `json:"task"` // an object
	Replica int    `json:"replica"`
	// Batch is the one for which a trainer needs the group, or 0. It can fall during the lease.
	Batch int64 `json:"batch,omitempty"`
}

// owner says that a coordinator owns its fleet's name. Of two, the later takes over.
type owner struct {
	Session string `json:"session"`
	Since   int64  `json:"since"`
}
