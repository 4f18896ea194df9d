package timeuse

import (
	"fmt"
	"strings"
)

// Activity is the seconds for which each kind of work went on, whatever else did.
// Unless they overlap, they add up to the wall time.
type Activity struct {
	// Sampling is while the policy's servers had a request.
	Sampling float64
	// Training is while the trainer had a batch, up to the end of its step.
	Training float64
	// Handoff is while it published the weights, or the servers slept, woke or loaded them.
	Handoff float64
	// Idle is while none of those went on.
	Idle float64

	requestSeconds float64
}

func (a *Activity) add(seconds float64, requests int, training, handoff bool) {
	if requests > 0 {
		a.Sampling += seconds
		a.requestSeconds += seconds * float64(requests)
	}
	if training {
		a.Training += seconds
	}
	if handoff {
		a.Handoff += seconds
	}
	if requests <= 0 && !training && !handoff {
		a.Idle += seconds
	}
}

// Activities are the keys of [Activity.Map], in order.
var Activities = []string{"sampling", "training", "handoff", "idle"}

// Map returns the seconds by name, to the millisecond.
func (a Activity) Map() map[string]float64 {
	m := map[string]float64{}
	for i, x := range []float64{a.Sampling, a.Training, a.Handoff, a.Idle} {
		m[Activities[i]] = rounded(x)
	}
	return m
}

// InFlight returns the mean number of requests that the servers had while sampling, or 0.
func (a Activity) InFlight() float64 {
	if a.Sampling == 0 {
		return 0
	}
	return rounded(a.requestSeconds / a.Sampling)
}

// String leaves out what did not go on at all.
func (a Activity) String() string {
	var each []string
	seconds := a.Map()
	for _, name := range Activities {
		if seconds[name] > 0 {
			each = append(each, fmt.Sprintf("%s %.1f s", name, seconds[name]))
		}
	}
	return strings.Join(each, ", ")
}
