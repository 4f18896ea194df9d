package web

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/filelock"
)

// billFile grows by one byte for each paid call, so no crash can garble the count.
const billFile = "paid-calls"

// bill counts the paid calls of all processes that share a cache, over restarts.
type bill struct {
	path string
	most int // 0 is no cap
	// turn orders this process's calls, which would else each hold a thread in the lock.
	turn sync.Mutex
}

func (b *bill) paid() int {
	info, err := os.Stat(b.path)
	if err != nil {
		return 0 // if it is there, adding to it fails too
	}
	return int(info.Size())
}

func (b *bill) spent() bool { return b.most > 0 && b.paid() >= b.most }

// add counts a call that is about to be made, or refuses it.
func (b *bill) add() error {
	b.turn.Lock()
	defer b.turn.Unlock()
	lock := filelock.New(b.path + ".lock")
	if err := lock.Lock(); err != nil {
		return fault.Errorf(fault.Fatal, "web.cache: cannot lock %s: %v", lock.Path(), err)
	}
	defer lock.Close()
	if b.spent() {
		return fault.Errorf(fault.Fatal, "web.max_paid_calls is %d, and %s counts %d; finished work is kept, so raise it and run the same command again", b.most, b.path, b.paid())
	}
	f, err := os.OpenFile(b.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err == nil {
		_, err = f.WriteString(".")
		err = errors.Join(err, f.Close())
	}
	if err != nil {
		return fault.Errorf(fault.Fatal, "web.cache: cannot count a paid call: %v", err)
	}
	return nil
}

func (b *bill) String() string {
	if b.most == 0 {
		return fmt.Sprintf("with %d paid calls so far and no cap", b.paid())
	}
	return fmt.Sprintf("with %d of %d paid calls made", b.paid(), b.most)
}
