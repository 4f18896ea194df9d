package progress

import (
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/memroll/memroll/internal/testkit/testenv"
)

func TestALogGetsRewardRateTimeLeftAndTheOldestRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out testenv.Transcript
		began := time.Now()
		// A resumed run: its first 10 groups say nothing of its rate.
		stop := NewDisplay(&out).Follow("groups", func() Status {
			seconds := int(time.Since(began).Seconds())
			return Status{Done: 10 + seconds/10, Total: 19, Reward: 0.25, HasReward: true, Steps: int64(2 * seconds), Oldest: 7 * time.Second}
		})
		time.Sleep(31 * time.Second)
		stop()
		if want := "13/19 groups, reward 0.250, 2.0 steps/s, 1m0s left, oldest request 7s\n"; out.String() != want {
			t.Errorf("got %q, want %q", out.String(), want)
		}
	})
}

func TestAMessageMayBeLoggedUnderALockThatTheStatusTakes(t *testing.T) {
	var out testenv.Transcript
	var shared sync.Mutex
	d := &Display{out: &out, terminal: true}
	stop := d.Follow("groups", func() Status {
		shared.Lock()
		defer shared.Unlock()
		return Status{Done: 1, Total: 2}
	})
	shared.Lock()
	for strings.Count(out.String(), "1/2 groups") < 2 { // two drawings while the lock is held
		d.Logger().Warn("down\x1b[2J")
		time.Sleep(10 * time.Millisecond)
	}
	shared.Unlock()
	if stop(); !strings.Contains(out.String(), "warning: down [2J\n") {
		t.Errorf("got %q", out.String())
	}
}
