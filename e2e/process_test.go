//go:build slow

package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/testkit/testenv"
)

// process is a program that runs beside a test.
type process struct {
	*exec.Cmd
	wait   func() error
	output testenv.Transcript
}

func start(t *testing.T, name string, args ...string) *process {
	t.Helper()
	p := &process{Cmd: program(t, name, args...)}
	p.Stdout, p.Stderr, p.WaitDelay = &p.output, &p.output, time.Second
	if err := p.Start(); err != nil {
		t.Fatal(err)
	}
	p.wait = sync.OnceValue(p.Wait)
	t.Cleanup(func() { _ = p.wait() }) // the end of the test's context kills it
	return p
}

func (p *process) String() string { return p.output.String() }

func (p *process) kill() {
	_ = p.Process.Kill()
	_ = p.wait()
}

func await(t *testing.T, what string, p *process, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(5 * time.Minute); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s:\n%s", what, p)
		}
	}
}

func count(dir, pattern string) int {
	paths, _ := filepath.Glob(filepath.Join(dir, pattern))
	return len(paths)
}

func freeAddress(t *testing.T) string { return fmt.Sprint("127.0.0.1:", testenv.FreePort(t)) }
