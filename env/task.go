package env

import (
	"sync"

	"github.com/memroll/memroll/task"
)

// Task is a task that is ready for any number of concurrent episodes. They
// share its text and its tokens, and no memory.
type Task struct {
	env    *Env
	family *family
	plan   plan

	size struct {
		once sync.Once
		Size
		err error
	}

	mu       sync.Mutex
	prefixes map[prefixKey]func() prefix
	// skeletons holds a *skeleton for each shape met so far.
	skeletons sync.Map
}

// Prepare does the work that all attempts at a task share, such as cutting its
// documents into chunks. The task names its environment.
func (e *Env) Prepare(v task.View) (*Task, error) {
	f := familyOf(v.Env)
	p, err := f.prepare(e, v)
	if err != nil {
		return nil, err
	}
	return &Task{env: e, family: f, plan: p}, nil
}
