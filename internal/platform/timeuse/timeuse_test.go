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
		if got, want := c.Lap().String(), "10.0 s (policy 30%, embedder 10%, weights 30%, trainer 20%, us 10%)"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		time.Sleep(8 * time.Second)
		if lap, total := c.Lap().Map(), c.Total().Map(); lap["wall"] != 8 || lap["policy"] != 6 || total["wall"] != 18 {
			t.Errorf("lap %v, total %v", lap, total)
		}
	})
}
