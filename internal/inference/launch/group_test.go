//go:build linux

package launch_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/inference/launch"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/settings"
	"github.com/memroll/memroll/internal/testkit/testenv"
)

const listenVariable = "LAUNCH_TEST_PORT"

// The test's own program stands in for a server that has loaded.
func TestMain(m *testing.M) {
	if port := os.Getenv(listenVariable); port != "" {
		panic(http.ListenAndServe("127.0.0.1:"+port, http.NotFoundHandler()))
	}
	m.Run()
}

// machine runs servers that are shell scripts, in one folder.
type machine struct {
	*testing.T
	launch.Options
	dir    string
	stderr testenv.Transcript
	failed chan error
}

func newMachine(t *testing.T) *machine {
	t.Parallel()
	m := &machine{T: t, dir: t.TempDir(), failed: make(chan error, 8)}
	m.Options = launch.Options{
		Settings: settings.Default[launch.Settings](), Logs: filepath.Join(m.dir, "logs"),
		Log: slog.New(slog.NewTextHandler(&m.stderr, nil)), Fail: func(err error) { m.failed <- err },
	}
	return m
}

// server runs script, and then listens. It has an engine that ignores SIGTERM and standard input.
func (m *machine) server(name, script string) launch.Server {
	self, _ := os.Executable()
	script = fmt.Sprintf("(trap '' TERM; exec sleep 999) & echo $! >>engines\necho $$ >>%s\n%s\nexec \"$0\"", name, script)
	return launch.Server{Name: name, Command: func(port int) *exec.Cmd {
		cmd := exec.Command("sh", "-c", script, self)
		cmd.Dir, cmd.Env = m.dir, append(os.Environ(), fmt.Sprint(listenVariable, "=", port), "AN_API_KEY=hunter2")
		return cmd
	}}
}

func (m *machine) start(servers ...launch.Server) *launch.Group {
	g, err := launch.Start(m.Context(), servers, m.Options)
	if err != nil {
		m.Fatalf("%v\n%s", err, &m.stderr)
	}
	m.Cleanup(func() {
		g.Stop()
		m.wantNoneLeft()
	})
	return g
}

func (m *machine) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(m.dir, name))
	return string(text)
}

func (m *machine) touch(name string) {
	testenv.Must(m.T, os.WriteFile(filepath.Join(m.dir, name), nil, 0o666))
}

// starts returns the id of each process that a server has had.
func (m *machine) starts(name string) (ids []int) {
	for word := range strings.FieldsSeq(m.read(name)) {
		id, _ := strconv.Atoi(word)
		ids = append(ids, id)
	}
	return ids
}

func (m *machine) kill(name string) {
	ids := m.starts(name)
	testenv.Must(m.T, syscall.Kill(ids[len(ids)-1], syscall.SIGKILL))
}

func (m *machine) await(what string, holds func() bool) {
	m.Helper()
	for limit := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(limit) {
			m.Fatalf("gave up waiting for %s\n%s", what, &m.stderr)
		}
	}
}

func (m *machine) awaitLog(text string, times int) {
	m.Helper()
	m.await(text, func() bool { return strings.Count(m.stderr.String(), text) >= times })
}

func alive(id int) bool {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", id))
	return err == nil && !strings.Contains(string(status), "State:\tZ")
}

func (m *machine) wantNoneLeft() {
	m.Helper()
	for _, id := range m.starts("engines") {
		m.await("an engine to end", func() bool { return !alive(id) })
	}
}

func answers(url string) bool {
	response, err := http.Get(url)
	return err == nil && response.Body.Close() == nil
}

func TestAServerIsRestartedAtItsAddressUntilItHasDiedTooOften(t *testing.T) {
	m := newMachine(t)
	m.Restarts = 2
	g := m.start(m.server("a", "echo loading; [ -e broken ] && echo 'OSError: no device' && exit 1"), m.server("b", ""))
	m.kill("a")
	m.awaitLog("the server a is ready at "+g.URL(0), 2)
	if !answers(g.URL(0)) || alive(m.starts("engines")[0]) && alive(m.starts("engines")[1]) || len(m.failed) > 0 {
		t.Errorf("it does not answer, or its old engine lives on\n%s", &m.stderr)
	}

	m.touch("broken")
	m.kill("a")
	err := <-m.failed
	for _, want := range []string{"the server a ended (exit status 1)", filepath.Join(m.Logs, "a.log"), "OSError: no device", "launch.restarts is 2"} {
		if !strings.Contains(err.Error(), want) {
			t.Errorf("%q is not in: %v", want, err)
		}
	}
	log := m.read("logs/a.log")
	if len(m.starts("a")) != 3 || len(m.starts("b")) != 1 || strings.Count(log, "\nloading\n") != 3 || strings.Contains(log, "hunter2") {
		t.Errorf("a started %d times and b %d times\n%s", len(m.starts("a")), len(m.starts("b")), log)
	}
}

func TestAServerThatHangsIsEndedOnceAndCountsAsDead(t *testing.T) {
	m := newMachine(t)
	m.Restarts = 1
	g := m.start(m.server("a", ""))
	restart, since := g.Restarts()[g.URL(0)], time.Now()
	restart(since, errors.New("no token"))
	if alive(m.starts("a")[0]) {
		t.Error("it is not gone")
	}
	m.awaitLog("the server a is ready", 2)
	if restart(since, errors.New("old news")); !answers(g.URL(0)) {
		t.Fatalf("the new process was ended for the old one's fault\n%s", &m.stderr)
	}
	restart(time.Now(), errors.New("no token"))
	if err := <-m.failed; !strings.Contains(err.Error(), "the server a hung (no token)") {
		t.Errorf("got %v", err)
	}
}

func TestNoServerLoadsWhileTheGPUsAreHeld(t *testing.T) {
	m := newMachine(t)
	g := m.start(m.server("a", "while [ -e slow ]; do sleep 0.01; done"))
	testenv.Must(t, g.Hold(t.Context()))
	m.touch("slow")
	m.kill("a")
	m.awaitLog("restart 1 of 3", 1)
	time.Sleep(500 * time.Millisecond) // twice the pause before a restart
	if len(m.starts("a")) != 1 {
		t.Fatal("it restarted during the hold")
	}

	g.Release()
	m.await("the restart", func() bool { return len(m.starts("a")) == 2 })
	held := make(chan error)
	go func() { held <- g.Hold(t.Context()) }()
	m.awaitLog("waits for a server that is loading", 1)
	testenv.Must(t, os.Remove(filepath.Join(m.dir, "slow")))
	if err := <-held; err != nil || !answers(g.URL(0)) {
		t.Errorf("the hold began before the server was ready (%v)", err)
	}
}

func TestAServerThatSharesAGPULoadsFirstAndTheOthersTogether(t *testing.T) {
	m := newMachine(t)
	embedder := m.server("embedder", "sleep 0.2; [ -e a ] && exit 1")
	embedder.Alone = true
	m.start(m.server("a", "until [ -e b ]; do sleep 0.01; done"), m.server("b", "until [ -e a ]; do sleep 0.01; done"), embedder)
}

func TestAFailedStartSaysWhyAndLeavesNothingRunning(t *testing.T) {
	for name, c := range map[string]struct {
		script, inError, shown string
		starts                 int
	}{
		"an early cause": {"echo '(Engine) ValueError: no room for the cache'; seq 40; exit 1", "whose last line is: 40", "| (Engine) ValueError: no room for the cache", 1},
		"a wrong flag":   {"echo unrecognized arguments; exit 2", "unrecognized arguments", "", 1},
		"a hang":         {"echo waiting; sleep 999", "not ready after 1s (launch.start_timeout)", "", 1},
		"a port in use":  {"echo '[Errno 98] Address already in use'; exit 1", "already in use", "starts again", 4},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			servers := []launch.Server{m.server("a", c.script), m.server("b", "sleep 999")}
			if name == "a hang" {
				m.StartTimeout, servers = time.Second, servers[:1]
			}
			_, err := launch.Start(t.Context(), servers, m.Options)
			if err == nil || !strings.Contains(err.Error(), c.inError) || !strings.Contains(m.stderr.String(), c.shown) ||
				fault.IsInput(err) != (name == "a wrong flag") || len(m.starts("a")) > c.starts || name != "a hang" && len(m.starts("a")) < c.starts {
				t.Errorf("after %d starts: %v\n%s", len(m.starts("a")), err, &m.stderr)
			}
			m.wantNoneLeft()
		})
	}
}

func TestAnInterruptEndsTheStart(t *testing.T) {
	m := newMachine(t)
	ctx, interrupt := context.WithCancel(t.Context())
	s := m.server("a", "sleep 999")
	command := s.Command
	s.Command = func(port int) *exec.Cmd {
		interrupt()
		return command(port)
	}
	if _, err := launch.Start(ctx, []launch.Server{s}, m.Options); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	m.wantNoneLeft()
}

func TestADeadServersPortRefusesConnections(t *testing.T) {
	m := newMachine(t)
	g := m.start(m.server("a", ""))
	testenv.Must(t, g.Hold(t.Context()))
	m.kill("a")
	m.awaitLog("restart 1", 1)
	address := strings.TrimPrefix(g.URL(0), "http://")
	// That is how the pool tells a server which holds no GPU.
	if _, err := net.Dial("tcp", address); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("dialling gave %v", err)
	}
}

func TestTemporaryLogsAreKeptOnlyAfterADeath(t *testing.T) {
	for _, dies := range []bool{false, true} {
		m := &machine{T: t, dir: t.TempDir()}
		m.Settings, m.Log = settings.Default[launch.Settings](), slog.New(slog.NewTextHandler(&m.stderr, nil))
		t.Setenv("TMPDIR", m.dir)
		g, err := launch.Start(t.Context(), []launch.Server{m.server("a", "")}, m.Options)
		testenv.Must(t, err)
		if dies {
			m.kill("a")
			m.awaitLog("restart 1", 1)
		}
		g.Stop()
		if logs, _ := filepath.Glob(filepath.Join(m.dir, "*", "a.log")); (len(logs) == 1) != dies {
			t.Errorf("with a death %v, the logs are %q", dies, logs)
		}
	}
}
