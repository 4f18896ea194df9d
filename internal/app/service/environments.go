package service

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"net/http"
	"sync"
	"time"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/hooks"
	"github.com/memroll/memroll/task"
)

// environments is the open environments. Its invariants: one request at a time
// uses an environment; none expires while a request uses it or waits for it;
// and a task is held exactly as long as it has an open environment.
type environments struct {
	most int
	idle time.Duration

	mu      sync.Mutex
	byID    map[string]*entry
	tasks   map[digest]*sharedTask
	expired int
	closing sync.WaitGroup
}

type digest = [sha256.Size]byte

// sharedTask is decoded, cut and tokenized once for all of its environments.
type sharedTask struct {
	key   digest
	get   func() (preparedTask, error)
	users int
}

type preparedTask struct {
	task.Task
	prepared *env.Task
	encoded  *hooks.Task
}

type entry struct {
	id     string
	shared *sharedTask
	// turn is held by the one request that may use the episode.
	turn chan struct{}
	episode

	// The table's lock guards these.
	users    int
	lastUsed time.Time
	timer    *time.Timer
}

func newEnvironments(most int, idle time.Duration) *environments {
	return &environments{most: most, idle: idle, byID: map[string]*entry{}, tasks: map[digest]*sharedTask{}}
}

// open starts an environment, which the caller then holds and must release.
// prepare gives the task that raw spells, and is not called if that is known.
func (t *environments) open(raw []byte, prepare func() (preparedTask, error)) (*entry, error) {
	e, err := t.add(sha256.Sum256(raw), prepare)
	if err != nil {
		return nil, err
	}
	p, err := e.shared.get()
	if err != nil {
		t.close(e.id)
		t.release(e)
		return nil, err
	}
	e.episode = episode{Episode: p.prepared.Reset(), task: p}
	return e, nil
}

func (t *environments) add(key digest, prepare func() (preparedTask, error)) (*entry, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.byID) >= t.most {
		return nil, refuse(http.StatusTooManyRequests, "too_many_environments", "%d environments are open (serve.max_environments); close those that are done", t.most)
	}
	shared := t.tasks[key]
	if shared == nil {
		shared = &sharedTask{key: key, get: sync.OnceValues(prepare)}
		t.tasks[key] = shared
	}
	shared.users++
	e := &entry{id: rand.Text(), shared: shared, turn: make(chan struct{}, 1), users: 1}
	e.turn <- struct{}{}
	e.timer = time.AfterFunc(t.idle, func() { t.expire(e) })
	t.byID[e.id] = e
	return e, nil
}

// hold waits for an environment's turn. The caller must release it.
func (t *environments) hold(ctx context.Context, id string) (*entry, error) {
	t.mu.Lock()
	e := t.byID[id]
	if e != nil {
		e.users++
	}
	t.mu.Unlock()
	if e == nil {
		return nil, refuse(http.StatusNotFound, "no_environment", "there is no such environment: it was closed, or idle for %v (serve.idle_timeout), or the service has restarted; start the episode again", t.idle)
	}
	select {
	case e.turn <- struct{}{}:
		return e, nil
	case <-ctx.Done():
		t.leave(e)
		return nil, context.Cause(ctx)
	}
}

func (t *environments) release(e *entry) {
	<-e.turn
	t.leave(e)
}

func (t *environments) leave(e *entry) {
	t.mu.Lock()
	defer t.mu.Unlock()
	e.users--
	e.lastUsed = time.Now()
	if t.byID[e.id] == e {
		e.timer.Reset(t.idle)
	}
}

// expire may run late, when e has been used or closed since.
func (t *environments) expire(e *entry) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byID[e.id] == e && e.users == 0 && time.Since(e.lastUsed) >= t.idle {
		t.remove(e)
		t.expired++
	}
}

// close does nothing for an id that is not open.
func (t *environments) close(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e := t.byID[id]; e != nil {
		t.remove(e)
	}
}

// closeAll waits a while for the environments, as a user's may have something to free.
func (t *environments) closeAll() {
	t.mu.Lock()
	for _, e := range t.byID {
		t.remove(e)
	}
	t.mu.Unlock()
	closed := make(chan struct{})
	go func() {
		t.closing.Wait()
		close(closed)
	}()
	select {
	case <-closed:
	case <-time.After(grace):
	}
}

func (t *environments) remove(e *entry) {
	e.timer.Stop()
	delete(t.byID, e.id)
	t.closing.Go(func() { // once the request that uses it has ended
		e.turn <- struct{}{}
		if e.Episode != nil {
			_ = e.Close() // nobody is left to tell
		}
		<-e.turn
	})
	e.shared.users--
	if e.shared.users == 0 {
		delete(t.tasks, e.shared.key)
	}
}

type counts struct{ open, tasks, expired int }

func (t *environments) counts() counts {
	t.mu.Lock()
	defer t.mu.Unlock()
	return counts{len(t.byID), len(t.tasks), t.expired}
}
