package python

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/memroll/memroll/internal/platform/child"
	"github.com/memroll/memroll/internal/platform/fault"
)

var (
	//go:embed memroll_sources.py
	sourcesModule string
	//go:embed memroll_contract.py
	contractModule string
	//go:embed memroll_runner.py
	runnerModule string
)

// bootstrap takes those modules from the environment, which keeps `ps` readable. It first
// takes the working directory off the path, as nobody named the files there.
const bootstrap = `import os, sys
sys.path[:] = filter(None, sys.path)
for name in "memroll_sources", "memroll_contract", "memroll_runner":
    module = sys.modules[name] = type(sys)(name)
    exec(compile(os.environ.pop(name.upper()), "<memroll>", "exec"), vars(module))`

// grace is how long a process may take to end, or to report a call that is overdue.
const grace = 5 * time.Second

// keptTasks is how many a process keeps for further rewards: the groups of 2,048 trajectories.
const keptTasks = 128

// request is one message of the protocol that memroll_runner.py describes.
type request struct {
	id        int
	operation string
	key       int64
	body      []byte
	// task goes with a reward. The process is sent it only if it lacks it.
	task []byte
}

type reply struct {
	ID      int             `json:"id"`
	Value   json.RawMessage `json:"value"`
	Failure *Failure        `json:"failure"`
}

// process is one Python that has the hook. Every call to it ends, with a reply or with its death.
type process struct {
	hook     *hook
	cmd      *exec.Cmd
	requests chan request
	// loaded gets the reply to the first request.
	loaded chan reply
	// stop asks it to end. dead is closed when it has, and death then says how.
	stop  func()
	dead  chan struct{}
	death Failure

	mu      sync.Mutex
	last    int
	waiting map[int]chan reply

	// These are under the hook's lock. task is the one that has it to itself, if alone.
	users          int
	alone, retired bool
	task           string
}

// start returns at once. Calls wait in the pipe until the hook is loaded.
func (h *hook) start() (*process, error) {
	p := &process{hook: h, requests: make(chan request, 256), loaded: make(chan reply, 1), dead: make(chan struct{})}
	p.waiting = map[int]chan reply{0: p.loaded}
	p.cmd = exec.Command(h.python, "-u", "-c", bootstrap, h.target)
	p.cmd.Env = append(os.Environ(), "MEMROLL_SOURCES="+sourcesModule, "MEMROLL_CONTRACT="+contractModule, "MEMROLL_RUNNER="+runnerModule,
		"PYTHONIOENCODING=utf-8:backslashreplace",
		// So that hash(text), and the order of a set, are the same in every process.
		"PYTHONHASHSEED="+cmp.Or(os.Getenv("PYTHONHASHSEED"), "0"))
	p.cmd.WaitDelay = time.Second // a process that the hook started may hold the pipes
	child.Detach(p.cmd)
	replies, repliesSink := io.Pipe()
	prints, printsSink := io.Pipe()
	p.cmd.Stdout, p.cmd.Stderr = repliesSink, printsSink
	stdin, err := p.cmd.StdinPipe()
	if err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		return nil, fault.Errorf(fault.Fatal, "cannot start Python for %s: %w", h.target, err)
	}
	life, stop := context.WithCancel(context.Background())
	p.stop = stop
	p.requests <- request{operation: "load", body: h.load}
	go p.write(life, stdin)
	h.running.Go(func() {
		var reading sync.WaitGroup
		var stack, printed []string
		reading.Go(func() { stack = p.readReplies(replies) })
		reading.Go(func() { printed = p.readPrints(prints) })
		_ = p.cmd.Wait() // the outcome is in ProcessState
		child.Kill(p.cmd)
		repliesSink.Close()
		printsSink.Close()
		reading.Wait()
		if p.death.Kind == "" {
			p.death = death(p.cmd.ProcessState, stack, printed, h.settings.Timeout)
		}
		close(p.dead)
		stop()
	})
	return p, nil
}

// write sends the requests. Python ends when its input does, so it cannot outlive us.
func (p *process) write(life context.Context, stdin io.WriteCloser) {
	defer stdin.Close()
	context.AfterFunc(life, func() {
		select {
		case <-p.dead:
		case <-time.After(grace):
			child.Kill(p.cmd)
		}
	})
	w := bufio.NewWriterSize(stdin, 64<<10)
	put := func(r request) {
		// An error here means that the process has died, which its callers learn anyway.
		_, _ = fmt.Fprintf(w, "%d %s %d %d\n", r.id, r.operation, r.key, len(r.body))
		_, _ = w.Write(r.body)
	}
	var tasks [keptTasks][]byte
	oldest := 0
	for life.Err() == nil || len(p.requests) > 0 {
		select {
		case r := <-p.requests:
			if r.task != nil {
				i := slices.IndexFunc(tasks[:], func(sent []byte) bool { return bytes.Equal(sent, r.task) })
				if i < 0 {
					i, oldest = oldest, (oldest+1)%keptTasks
					tasks[i] = r.task
					put(request{operation: "task", key: int64(i), body: r.task})
				}
				r.key = int64(i)
			}
			put(r)
			if len(p.requests) == 0 {
				_ = w.Flush()
			}
		case <-life.Done():
		}
	}
}

// readReplies returns the lines that were no replies.
func (p *process) readReplies(from io.Reader) (others []string) {
	for lines := bufio.NewReader(from); ; {
		line, err := lines.ReadBytes('\n')
		var r reply
		if json.Unmarshal(line, &r) == nil {
			p.deliver(r)
		} else if len(others) < 10_000 {
			others = append(others, strings.TrimRight(string(line), "\r\n"))
		}
		if err != nil {
			return others
		}
	}
}

func (p *process) deliver(r reply) {
	switch {
	case r.Failure == nil:
	case r.ID == 0:
		p.death = *r.Failure
	case r.Failure.Kind == hung:
		r.Failure.Text = overdue(p.hook.settings.Timeout)
		p.hook.retire(p) // only its end frees the thread
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if to := p.waiting[r.ID]; to != nil {
		delete(p.waiting, r.ID)
		to <- r
	}
}

// readPrints logs what the hook prints, and returns the last of it.
func (p *process) readPrints(from io.Reader) (last []string) {
	for lines := bufio.NewReader(from); ; {
		line, _, err := lines.ReadLine()
		if err != nil {
			return last
		}
		if text := string(line); strings.TrimSpace(text) != "" {
			p.hook.log.Info(p.hook.name + ": " + text)
			last = append(last[max(0, len(last)+1-child.TailLines):], text)
		}
	}
}

func (p *process) isDead() bool {
	select {
	case <-p.dead:
		return true
	default:
		return false
	}
}

// errDied stands for a process's death, until the hook has decided whose fault that is.
var errDied = errors.New("the process died")

// send queues a request, and returns where its reply will come.
func (p *process) send(ctx context.Context, r request) (id int, replied chan reply) {
	replied = make(chan reply, 1)
	p.mu.Lock()
	p.last++
	r.id, p.waiting[p.last] = p.last, replied
	p.mu.Unlock()
	p.queue(ctx, r)
	return r.id, replied
}

// queue prefers a free place to giving up, so that a caller who has been cancelled can still clean up.
func (p *process) queue(ctx context.Context, r request) {
	select {
	case p.requests <- r:
		return
	default:
	}
	select {
	case p.requests <- r:
	case <-p.dead:
	case <-ctx.Done():
		go p.queue(context.WithoutCancel(ctx), r)
	}
}

// call returns the value of a request, a [Failure], errDied or the cause of ctx's end.
func (p *process) call(ctx context.Context, r request) (json.RawMessage, error) {
	// The runner times its calls itself. This is for one that is frozen, and allows for its loading.
	frozen := time.AfterFunc(2*p.hook.settings.Timeout+grace, p.stop)
	defer frozen.Stop()
	id, replied := p.send(ctx, r)
	value, err := p.await(ctx, replied)
	if err != nil && ctx.Err() != nil {
		p.queue(ctx, request{id: id, operation: "cancel"})
	}
	return value, err
}

func (p *process) await(ctx context.Context, replied chan reply) (json.RawMessage, error) {
	var r reply
	select {
	case r = <-replied:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-p.dead:
		if len(replied) == 0 {
			return nil, errDied
		}
		r = <-replied
	}
	if r.Failure != nil {
		return nil, r.Failure
	}
	return r.Value, nil
}
