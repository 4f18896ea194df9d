package timeuse_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/memroll/memroll/internal/platform/timeuse"
)

func TestEachInstantIsSharedAmongThoseWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := timeuse.Start()
		time.Sleep(time.Second)
		c.Add(timeuse.Trainer, 1)
		time.Sleep(2 * time.Second)
		_ = c.During(timeuse.Weights, func() error { time.Sleep(3 * time.Second); return nil })
		c.Add(timeuse.Policy, 2)
		c.SetRemote(timeuse.Waiting{timeuse.Policy: 1, timeuse.Embedder: 1})
		time.Sleep(4 * time.Second)
		lap, _ := c.Lap()
		if got, want := lap.String(), "10.0 s (policy 30%, embedder 10%, weights 30%, trainer 20%, us 10%)"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		time.Sleep(8 * time.Second)
		lap, _ = c.Lap()
		if lap, total := lap.Map(), c.Total().Map(); lap["wall"] != 8 || lap["policy"] != 6 || total["wall"] != 18 {
			t.Errorf("lap %v, total %v", lap, total)
		}
	})
}

func TestActivitiesThatOverlapAreEachTimedInFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := timeuse.Start()
		c.Add(timeuse.Policy, 9) // those that wait for a server are not sampling
		time.Sleep(time.Second)
		c.Add(timeuse.Requests, 2)
		c.Add(timeuse.Stepping, 1)
		time.Sleep(6 * time.Second)
		c.Add(timeuse.Stepping, -1)
		c.SetRemote(timeuse.Waiting{timeuse.Requests: 4})
		_ = c.During(timeuse.Publishing, func() error { time.Sleep(2 * time.Second); return nil })
		c.Add(timeuse.Requests, -2)
		c.SetRemote(timeuse.Waiting{})
		_ = c.During(timeuse.Weights, func() error { time.Sleep(3 * time.Second); return nil })
		_, got := c.Lap()
		if want := "sampling 8.0 s, training 6.0 s, handoff 5.0 s, idle 1.0 s"; got.String() != want || got.InFlight() != 3 {
			t.Errorf("got %v with %v in flight, want %s with 3", got, got.InFlight(), want)
		}
		time.Sleep(time.Second)
		if _, got := c.Lap(); got.String() != "idle 1.0 s" || got.InFlight() != 0 {
			t.Errorf("the next lap has %v with %v in flight", got, got.InFlight())
		}
	})
}
