// Package child runs processes that never outlive their parent, however it dies.
// memroll-trainer exits when its standard input closes, and any other program
// gets a guard that watches for it.
package child

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/settings"
)

// Find returns the command that runs memroll-trainer: the module in
// MEMROLL_PYTHON if that is set, else the program on PATH, else the one that
// `make trainer` installs beside the folder of this executable.
func Find() ([]string, error) {
	if python := os.Getenv("MEMROLL_PYTHON"); python != "" {
		return []string{settings.ExpandHome(python), "-m", "memroll_trainer"}, nil
	}
	if path, err := exec.LookPath("memroll-trainer"); err == nil {
		return []string{path}, nil
	}
	if self, err := os.Executable(); err == nil {
		if path, err := exec.LookPath(filepath.Join(filepath.Dir(self), "..", ".venv", "bin", "memroll-trainer")); err == nil {
			return []string{path}, nil
		}
	}
	return nil, fault.Inputf("memroll-trainer is not on PATH; install it with `pip install ./trainer`, or set MEMROLL_PYTHON to a Python that has it")
}

// Process is a running child.
type Process struct {
	// Life ends when the process has.
	Life context.Context

	name  string
	cmd   *exec.Cmd
	stdin io.Closer
	guard *guard      // nil for a process that needs none
	first chan string // the first JSON line of standard output

	mu   sync.Mutex
	tail []string
}

// Start runs a subcommand of memroll-trainer. name is what errors call it.
// Each line that it logs is passed to onLine, if that is not nil.
func Start(name string, onLine func(string), args ...string) (*Process, error) {
	return StartWith(nil, name, onLine, args...)
}

// StartWith is [Start] with further variables, each as NAME=VALUE.
func StartWith(variables []string, name string, onLine func(string), args ...string) (*Process, error) {
	command, err := Find()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(command[0], slices.Concat(command[1:], args, []string{"--exit-with-stdin"})...)
	cmd.Env = append(os.Environ(), variables...)
	Detach(cmd)
	return start(name, onLine, cmd, nil)
}

// StartGuarded is [Start] for any program. Neither it nor the processes that it
// starts need watch their standard input.
func StartGuarded(name string, onLine func(string), cmd *exec.Cmd) (*Process, error) {
	g, err := newGuard(cmd)
	if err != nil {
		return nil, fmt.Errorf("cannot start the guard of %s: %w", name, err)
	}
	p, err := start(name, onLine, cmd, g)
	if err != nil {
		g.end()
	}
	return p, err
}

func start(name string, onLine func(string), cmd *exec.Cmd, g *guard) (*Process, error) {
	p := &Process{name: name, cmd: cmd, guard: g, first: make(chan string, 1)}
	// Our own pipe, so that Wait does not wait for a grandchild that holds it.
	output, sink, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer sink.Close()
	p.cmd.Stdout, p.cmd.Stderr = sink, sink
	p.stdin, err = p.cmd.StdinPipe()
	if err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		output.Close()
		return nil, fault.Inputf("cannot start %s: %w", name, err)
	}
	life, end := context.WithCancel(context.Background())
	p.Life = life
	read := make(chan struct{})
	go func() {
		defer close(read)
		defer output.Close()
		p.follow(output, onLine)
	}()
	go func() {
		_ = p.cmd.Wait() // the outcome is in ProcessState
		Kill(p.cmd)      // a rank that hangs would keep its GPU
		p.guard.end()
		select {
		case <-read:
		case <-time.After(2 * time.Second):
		}
		end()
	}()
	return p, nil
}

func (p *Process) follow(output io.Reader, onLine func(string)) {
	lines := bufio.NewReaderSize(output, 4096)
	for {
		raw, _, err := lines.ReadLine()
		if err != nil {
			return
		}
		line := string(raw)
		line = line[strings.LastIndexByte(line, '\r')+1:] // of a progress bar, its last state
		if strings.HasPrefix(line, `{"url"`) && len(p.first) == 0 {
			p.first <- line
		} else if strings.TrimSpace(line) != "" {
			p.mu.Lock()
			p.tail = append(p.tail[max(0, len(p.tail)+1-TailLines):], line)
			p.mu.Unlock()
			if onLine != nil {
				onLine(line)
			}
		}
	}
}

// Succeeded reports whether the process has ended with status 0.
func (p *Process) Succeeded() bool { return p.Life.Err() != nil && p.cmd.ProcessState.Success() }

// Death describes the end of a process that should have gone on.
func (p *Process) Death() error {
	err := &Death{Summary: fmt.Sprintf("%s ended (%v)", p.name, p.cmd.ProcessState), Lines: p.Lines()}
	if p.cmd.ProcessState.ExitCode() == 2 {
		return fault.Input(err)
	}
	return err
}

// Lines returns the last lines that the process logged.
func (p *Process) Lines() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.tail)
}

// URL waits for a server to say where it listens.
func (p *Process) URL(ctx context.Context) (string, error) {
	select {
	case line := <-p.first:
		var ready struct{ URL string }
		err := json.Unmarshal([]byte(line), &ready)
		return ready.URL, err
	case <-p.Life.Done():
		return "", p.Death()
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

// Stop ends the process and those that it started, by force if they do not go
// when asked. It does not wait for one that is stuck in the kernel.
func (p *Process) Stop() { p.StopWithin(stopGrace) }

const stopGrace = 5 * time.Second

// StopWithin is [Process.Stop] for a process that may take this long to go.
func (p *Process) StopWithin(grace time.Duration) {
	p.guard.interrupt(p.cmd)
	p.stdin.Close()
	if !p.endsWithin(grace) {
		Kill(p.cmd)
		p.endsWithin(stopGrace)
	}
}

func (p *Process) endsWithin(limit time.Duration) bool {
	select {
	case <-p.Life.Done():
		return true
	case <-time.After(limit):
		return false
	}
}

// Death is the error of a process that ended or fell silent.
type Death struct {
	Summary string
	// Lines are the last that it logged.
	Lines []string
}

func (d *Death) Error() string {
	if len(d.Lines) == 0 {
		return d.Summary
	}
	return d.Summary + "; its last line: " + d.Lines[len(d.Lines)-1]
}

// TailLines is how many lines of a log are shown after a death.
const TailLines = 20
