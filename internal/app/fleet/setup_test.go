package fleet_test

import (
	"context"
	"flag"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/memroll/memroll/internal/app/fleet"
	"github.com/memroll/memroll/internal/app/sample"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/runfolder/runtest"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv"
	"github.com/memroll/memroll/internal/testkit/testenv/simtest"
	"github.com/memroll/memroll/trajectory"
)

// These tests mostly wait, on NATS's real sockets, so more run at once than there are cores.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "6") // the command line is parsed later, and overrides it
	m.Run()
}

// site is a run with a simulated policy, and the log of all its members.
type site struct {
	testing.TB
	config.Config
	testenv.Transcript
	dir string
	sim *simvllm.Server
}

func newSite(t testing.TB, tasks int, o simvllm.Options) *site {
	s := &site{TB: t, Config: config.Default(), dir: filepath.Join(t.TempDir(), "run")}
	if o.Policy == nil {
		o.Policy = scripted.Fallible
	}
	sim, policy := simtest.Serve(t, o)
	s.sim = sim
	s.Tasks.Files, s.Policy.Tokenizer, s.Policy.URLs = []string{scripted.Tasks(t, 0, tasks)}, tokenizertest.Dir(t), []string{policy.URL}
	s.Env.Templates = simtest.BriefTemplates(t)
	s.Rollout.GroupSize, s.Rollout.GroupsPerBatch, s.Policy.Concurrency = 3, 2, 3
	s.Fleet.Address = fmt.Sprint("127.0.0.1:", testenv.FreePort(t))
	return s
}

func (s *site) logged() string { return s.String() }

func (s *site) await(what string, holds func() bool) {
	s.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("gave up waiting for %s:\n%s", what, s.logged())
		}
	}
}

func (s *site) awaitLog(text string) {
	s.Helper()
	s.await(text, func() bool { return strings.Contains(s.logged(), text) })
}

// process is a coordinator or a worker, in a goroutine.
type process struct {
	stop func()
	wait func() error
}

func (s *site) spawn(run func(context.Context) error) process {
	ctx, stop := context.WithCancel(s.Context())
	ended := make(chan error, 1)
	go func() { ended <- run(ctx) }()
	wait := sync.OnceValue(func() error { return <-ended })
	s.Cleanup(func() { stop(); _ = wait() })
	return process{stop, wait}
}

func (s *site) coordinator() process {
	c := s.Config
	return s.spawn(func(ctx context.Context) error {
		_, err := sample.Run(ctx, c, s.dir, progress.NewDisplay(s))
		return err
	})
}

func (s *site) workerAt(address string) process {
	w := &fleet.Worker{Address: address, Fleet: s.Fleet.Name, Log: progress.NewDisplay(s).Logger()}
	return s.spawn(w.Run)
}

func (s *site) worker() process { return s.workerAt(s.Fleet.Address) }

func (s *site) succeed(all ...process) {
	s.Helper()
	for _, p := range all {
		if err := p.wait(); err != nil {
			s.Fatalf("%v\n%s", err, s.logged())
		}
	}
}

func (s *site) status() (fleet.Status, error) {
	return fleet.Ask(s.Context(), s.Fleet.Address, s.Fleet.Name, progress.NewDisplay(s).Logger())
}

func (s *site) groups() []trajectory.Group { return runtest.Groups(s.TB, s.dir) }

// alone returns the groups of the same run in one process, with no faults.
func (s *site) alone() []trajectory.Group {
	other := newSite(s.TB, 1, simvllm.Options{})
	other.Tasks, other.Env, other.Fleet.Address = s.Tasks, s.Env, ""
	other.succeed(other.coordinator())
	return other.groups()
}

// cluster starts a NATS server that is no part of the run. Each start has an empty store.
func cluster(t testing.TB, port int) (stop func()) {
	return clusterWith(t, &server.Options{Port: port})
}

func clusterWith(t testing.TB, o *server.Options) (stop func()) {
	o.Host, o.JetStream, o.StoreDir, o.NoSigs, o.NoLog = "127.0.0.1", true, t.TempDir(), true, true
	ns, err := server.NewServer(o)
	if err != nil {
		t.Fatal(err)
	}
	if ns.Start(); !ns.ReadyForConnections(time.Minute) {
		t.Fatal("NATS did not start")
	}
	stop = func() { ns.Shutdown(); ns.WaitForShutdown() }
	t.Cleanup(stop)
	return stop
}

// gate holds the policy's replies about one task until it is opened.
type gate struct {
	reached, opened chan struct{}
	open            func()
	policy          func(simvllm.Call) string
}

func newGate(t testing.TB, task int) *gate {
	g := &gate{reached: make(chan struct{}), opened: make(chan struct{})}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	reach := sync.OnceFunc(func() { close(g.reached) })
	g.policy = func(c simvllm.Call) string {
		if strings.Contains(c.Prompt, fmt.Sprintf("Ada%d live?", task)) {
			reach()
			select {
			case <-g.opened:
			case <-t.Context().Done():
			}
		}
		return scripted.Fallible(c)
	}
	return g
}
