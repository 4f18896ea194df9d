// Package timeuse accounts for a run's wall time.
//
// Each instant is shared among the policy, the embedder, the judge and the web,
// by how many trajectories are waiting for each. An instant in which none is
// waiting goes to loading weights, else to the trainer, else to us. So the parts
// add up to the wall time.
//
// Sampling, training and the hand-off of weights can go on at once, so each of
// those is also timed on its own, as an [Activity].
package timeuse

import (
	"fmt"
	"math"
	"strings"
	"sync"
	"time"
)

// Part is something that time goes to.
type Part int

// The parts. The first four are what a trajectory waits for.
const (
	Policy Part = iota
	Embedder
	Judge
	Web
	Weights
	Trainer
	Us
	parts
)

// These are counted like the parts, for the [Activity].
const (
	// Requests are those that the policy's servers have.
	Requests = parts + iota
	// Stepping and Publishing are the trainer's work on a batch, before and after the end of its step.
	Stepping
	Publishing
	counters
)

func (p Part) String() string {
	return [parts]string{"policy", "embedder", "judge", "web", "weights", "trainer", "us"}[p]
}

// Waiting counts those who wait for each part.
type Waiting [counters]int

// Seconds is the time given to each part.
type Seconds [parts]float64

// Clock is safe for concurrent use. A nil Clock counts nothing.
type Clock struct {
	mu           sync.Mutex
	last         time.Time
	here, remote Waiting
	total, lap   Seconds
	activity     Activity // since the last lap
}

// Start returns a running clock.
func Start() *Clock { return &Clock{last: time.Now()} }

// Add counts n more, or fewer, as waiting for p.
func (c *Clock) Add(p Part, n int) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.advance()
	c.here[p] += n
}

// Set counts one, or none, for p.
func (c *Clock) Set(p Part, on bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.advance()
	c.here[p] = 0
	if on {
		c.here[p] = 1
	}
}

// During counts one as waiting for p while f runs.
func (c *Clock) During(p Part, f func() error) error {
	c.Add(p, 1)
	defer c.Add(p, -1)
	return f()
}

// Waiting returns this process's counts, for another's [Clock.SetRemote].
func (c *Clock) Waiting() Waiting {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.here
}

// SetRemote replaces the counts of all other processes.
func (c *Clock) SetRemote(w Waiting) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.advance()
	c.remote = w
}

func (c *Clock) advance() {
	now := time.Now()
	elapsed := now.Sub(c.last).Seconds()
	c.last = now
	c.activity.add(elapsed, c.here[Requests]+c.remote[Requests], c.here[Stepping] > 0, c.here[Publishing]+c.here[Weights] > 0)
	waiting := 0
	for p := range Weights {
		waiting += c.here[p] + c.remote[p]
	}
	switch {
	case waiting > 0:
		for p := range Weights {
			c.total[p] += elapsed * float64(c.here[p]+c.remote[p]) / float64(waiting)
		}
	case c.here[Weights] > 0:
		c.total[Weights] += elapsed
	case c.here[Trainer] > 0:
		c.total[Trainer] += elapsed
	default:
		c.total[Us] += elapsed
	}
}

// Total returns the time since the start.
func (c *Clock) Total() Seconds {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.advance()
	return c.total
}

// Lap returns the time since the last Lap.
func (c *Clock) Lap() (s Seconds, a Activity) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.advance()
	for p := range s {
		s[p] = c.total[p] - c.lap[p]
	}
	a, c.activity, c.lap = c.activity, Activity{}, c.total
	return s, a
}

func (s Seconds) wall() (sum float64) {
	for _, x := range s {
		sum += x
	}
	return sum
}

// Map returns the parts and their sum, "wall", by name, to the millisecond.
func (s Seconds) Map() map[string]float64 {
	m := map[string]float64{"wall": rounded(s.wall())}
	for p, x := range s {
		m[Part(p).String()] = rounded(x)
	}
	return m
}

func rounded(x float64) float64 { return math.Round(x*1000) / 1000 }

// String gives the wall time and each share of it that is worth a percent.
func (s Seconds) String() string {
	var shares []string
	for p, x := range s {
		if percent := 100 * x / s.wall(); percent >= 0.5 {
			shares = append(shares, fmt.Sprintf("%s %.0f%%", Part(p), percent))
		}
	}
	return fmt.Sprintf("%.1f s (%s)", s.wall(), strings.Join(shares, ", "))
}
