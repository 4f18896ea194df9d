package fleet_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/memroll/memroll/internal/app/audit"
	"github.com/memroll/memroll/internal/app/fleet"
	"github.com/memroll/memroll/internal/platform/release"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv"
	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/trajectory"
)

func (s *site) sameAsAlone() {
	s.Helper()
	if got, want := s.groups(), s.alone(); len(got) == 0 || !reflect.DeepEqual(got, want) {
		s.Errorf("%d groups that differ from one process's %d\n%s", len(got), len(want), s.logged())
	}
}

func TestWorkersNeedOnlyTheAddressAndMayComeFirst(t *testing.T) {
	t.Parallel()
	g := newGate(t, 0)
	s := newSite(t, 7, simvllm.Options{Policy: g.policy})
	s.Env.Templates = t.TempDir()
	// With this, the setup is larger than a NATS message may be.
	own := filepath.Join(s.Env.Templates, "system.tmpl")
	if err := os.WriteFile(own, []byte("{{/*"+strings.Repeat(" ", 1<<20-20)+"*/}}Be brief."), 0o644); err != nil {
		t.Fatal(err)
	}
	first := s.worker()
	s.awaitLog("waiting for the fleet")
	run := s.coordinator()
	<-g.reached
	// A worker that joins late finds none of the coordinator's files.
	if err := os.Rename(s.Env.Templates, s.Env.Templates+"-gone"); err != nil {
		t.Fatal(err)
	}
	second := s.worker()
	s.await("both workers' groups", func() bool {
		status, _ := s.status()
		return len(status.Workers) == 2 && status.Groups == 6 && status.InFlight == 1 && status.Requests == 3 && status.OldestSeconds > 0 && status.StepsPerSecond > 0
	})
	_ = os.Rename(s.Env.Templates+"-gone", s.Env.Templates)
	g.open()
	s.succeed(run, first, second)
	s.sameAsAlone()
}

// cable carries a worker's connection, and can stop doing so without closing it.
type cable struct{ sync.RWMutex }

func (c *cable) to(t *testing.T, address string) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	carry := func(to, from net.Conn) {
		defer to.Close()
		_, _ = io.Copy(writerFunc(func(p []byte) (int, error) {
			c.RLock()
			defer c.RUnlock()
			return to.Write(p)
		}), from)
	}
	go func() {
		for near, err := l.Accept(); err == nil; near, err = l.Accept() {
			if far, err := net.Dial("tcp", address); err != nil {
				near.Close()
			} else {
				go carry(near, far)
				go carry(far, near)
			}
		}
	}()
	return l.Addr().String()
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// The cut-off worker finishes its group too, and hands it in when it is back.
func TestASilentWorkersGroupGoesToAnotherAndIsCommittedOnce(t *testing.T) {
	t.Parallel()
	early, late := newGate(t, 0), newGate(t, 3)
	s := newSite(t, 4, simvllm.Options{Policy: func(c simvllm.Call) string { early.policy(c); return late.policy(c) }})
	s.Fleet.Silence = time.Second
	var line cable
	run, cut := s.coordinator(), s.workerAt(line.to(t, s.Fleet.Address))
	<-early.reached
	line.Lock()
	early.open()
	other := s.worker()
	s.awaitLog("groups go to others")
	<-late.reached
	line.Unlock()
	s.await("its return", func() bool {
		status, _ := s.status()
		return len(status.Workers) == 2 && status.Reassigned >= 1 && status.WorkersLost >= 1
	})
	late.open()
	s.succeed(run, cut, other)
	s.sameAsAlone()
}

func TestAWorkerThatIsStoppedGivesItsGroupsBackAtOnce(t *testing.T) {
	t.Parallel()
	g := newGate(t, 1)
	s := newSite(t, 4, simvllm.Options{Policy: g.policy})
	s.Fleet.Silence = time.Hour
	run, leaving := s.coordinator(), s.worker()
	<-g.reached
	leaving.stop()
	s.succeed(leaving)
	g.open()
	s.succeed(s.worker(), run)
	s.sameAsAlone()
}

func TestWorkersOutliveTheirCoordinator(t *testing.T) {
	t.Parallel()
	g := newGate(t, 3)
	s := newSite(t, 6, simvllm.Options{Policy: g.policy})
	run, worker := s.coordinator(), s.worker()
	<-g.reached
	if run.stop(); !errors.Is(run.wait(), context.Canceled) {
		t.Fatalf("got %v", run.wait())
	}
	g.open()
	s.succeed(s.coordinator(), worker)
	s.sameAsAlone()
}

func TestAWorkerThatStaysServesTheNextRun(t *testing.T) {
	t.Parallel()
	first, next := newSite(t, 1, simvllm.Options{}), newSite(t, 2, simvllm.Options{})
	next.Fleet = first.Fleet
	w := &fleet.Worker{Address: first.Fleet.Address, Fleet: first.Fleet.Name, Stay: true, Log: slog.New(slog.DiscardHandler)}
	worker := first.spawn(w.Run)
	first.succeed(first.coordinator())
	run := next.coordinator()
	next.awaitLog("joined; there are 1")
	next.succeed(run)
	next.sameAsAlone()
	worker.stop()
	first.succeed(worker)
}

func TestARunSurvivesTheRestartOfAnExternalServerThatLosesAll(t *testing.T) {
	t.Parallel()
	// Its last task: with none left to hand out, the coordinator stores nothing more itself.
	g := newGate(t, 2)
	s, port := newSite(t, 3, simvllm.Options{Policy: g.policy}), testenv.FreePort(t)
	stop := cluster(t, port)
	s.Fleet.Address = fmt.Sprint("nats://127.0.0.1:", port)
	run, worker := s.coordinator(), s.worker()
	<-g.reached

	twin := newSite(t, 1, simvllm.Options{})
	twin.Fleet = s.Fleet
	if err := twin.coordinator().wait(); err == nil || !strings.Contains(err.Error(), "its own fleet.name") {
		t.Errorf("a second coordinator got %v", err)
	}

	stop()
	g.open() // so that groups are finished while there is nowhere to send them
	s.awaitLog("lost the connection")
	cluster(t, port)
	s.succeed(run, worker)
	s.sameAsAlone()
}

func TestACoordinatorThatWasCutOffGivesWayToTheOneThatTookItsName(t *testing.T) {
	t.Parallel()
	port := testenv.FreePort(t)
	cluster(t, port)
	var line cable
	old, s := newSite(t, 1, simvllm.Options{}), newSite(t, 2, simvllm.Options{})
	old.Fleet.Address = "nats://" + line.to(t, fmt.Sprint("127.0.0.1:", port))
	s.Fleet.Address = fmt.Sprint("nats://127.0.0.1:", port)
	first := old.coordinator()
	old.awaitLog("the fleet is up")
	line.Lock()
	second := s.coordinator()
	s.awaitLog("the fleet is up")
	line.Unlock()
	if err := first.wait(); err == nil || !strings.Contains(err.Error(), "has taken over") {
		t.Errorf("the first got %v", err)
	}
	s.succeed(s.worker(), second)
	s.sameAsAlone()
}

func TestATaskThatFailsOnAWorkerIsSetAside(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3, simvllm.Options{Fault: func(c simvllm.Call) simvllm.Fault {
		if strings.Contains(c.Prompt, "Ada1 live?") {
			return simvllm.Status400
		}
		return simvllm.NoFault
	}})
	s.succeed(s.worker(), s.coordinator())
	if record, _ := os.ReadFile(filepath.Join(s.dir, runfolder.AsideFile)); len(s.groups()) != 2 || !strings.Contains(string(record), `"task_id":"t1"`) {
		t.Errorf("%d groups; set aside: %s", len(s.groups()), record)
	}
}

func TestWhenEveryReplicaStaysDownTheRunStops(t *testing.T) {
	t.Parallel()
	g := newGate(t, 1)
	g.open()
	s := newSite(t, 3, simvllm.Options{Policy: g.policy, Fault: func(simvllm.Call) simvllm.Fault {
		select {
		case <-g.reached:
			return simvllm.Status500
		default:
			return simvllm.NoFault
		}
	}})
	s.Policy.Attempts, s.Rollout.OutageTimeout = 1, 2*time.Second
	s.worker()
	if err := s.coordinator().wait(); err == nil || !strings.Contains(err.Error(), "the policy has been down for 2s") {
		t.Errorf("got %v\n%s", err, s.logged())
	}
}

func TestAWorkerOfAnotherReleaseIsRefusedByName(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1, simvllm.Options{Policy: scripted.Retriever})
	s.coordinator()
	s.awaitLog("the fleet is up")
	conn, err := nats.Connect(s.Fleet.Address)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	m, err := conn.Request("memroll.default.beat", []byte(`{"release": "9.0.0", "name": "node7-41", "capacity": "of another type"}`), time.Minute)
	if err != nil {
		t.Fatal(err)
	}
	var reply map[string]any
	want := fmt.Sprintf(`the worker node7-41 is release "9.0.0" and the coordinator is %q`, release.Name)
	if _ = json.Unmarshal(m.Data, &reply); len(reply) != 1 || !strings.HasPrefix(fmt.Sprint(reply["refused"]), want) || !strings.Contains(s.logged(), want) {
		t.Errorf("replied %s\n%s", m.Data, s.logged())
	}
}

func TestWhenAnExternalServerStaysDownTheRunStops(t *testing.T) {
	t.Parallel()
	s, port := newSite(t, 1, simvllm.Options{}), testenv.FreePort(t)
	stop := cluster(t, port)
	s.Fleet.Address, s.Rollout.OutageTimeout = fmt.Sprint("nats://127.0.0.1:", port), 2*time.Second
	run := s.coordinator()
	s.awaitLog("the fleet is up")
	stop()
	if err := run.wait(); err == nil || !strings.Contains(err.Error(), "the fleet at "+s.Fleet.Address+" has been down for 2s") {
		t.Errorf("got %v\n%s", err, s.logged())
	}
}

func TestWorkersAddTheCoordinatorsRewardTerms(t *testing.T) {
	t.Parallel()
	s := newSite(t, 2, simvllm.Options{Policy: func(c simvllm.Call) string { return scripted.Fallible(c) + "<delete_memory>99</delete_memory>" }})
	s.Reward.Terms = "invalid_actions=0.5"
	s.succeed(s.coordinator(), s.worker())
	for _, m := range s.groups()[1].Members {
		if want := m.Score() - 0.5*float64(len(m.Steps)); m.Reward != want {
			t.Errorf("the reward is %v, want %v", m.Reward, want)
		}
	}
}

// The table is filled before any test runs, as tests read it side by side.
func init() {
	reward.Credits["numbered"] = func(g reward.Scored) [][]float64 {
		return g.EachStep(func(m trajectory.Trajectory, step trajectory.Step) float64 {
			return m.Advantage + m.Details.Scores[step.QuestionID] + float64(10*len(g.Shown(step))*(step.Chunk+1))
		})
	}
}

func TestWorkersGiveTheCoordinatorsCredit(t *testing.T) {
	t.Parallel()
	s := newSite(t, 2, simvllm.Options{})
	s.Reward.Credit = "numbered"
	s.succeed(s.coordinator(), s.worker())
	for _, m := range s.groups()[1].Members {
		if len(m.StepAdvantages) == 0 || m.StepAdvantages[0] < 9 || slices.Min(m.StepAdvantages) > 2 {
			t.Errorf("the steps have the advantages %v", m.StepAdvantages)
		}
	}
	// It gives the credit again from the stored groups.
	if v, err := audit.Verify(t.Context(), s.dir); err != nil || !v.OK {
		t.Errorf("verify: %v %q", err, v.Problems)
	}
}
