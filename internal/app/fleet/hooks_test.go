package fleet_test

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/memroll/memroll/internal/app/fleet"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv"
	"github.com/memroll/memroll/internal/wire"
)

// hookSource notes each thing that it does in the file "notes" beside it.
const hookSource = `
import os, time

def beside(name):
    return os.path.join(os.path.dirname(__file__), name)

def note(word):
    with open(beside("notes"), "a") as file:
        file.write(word + "\n")

note("import")

class Game:
    instructions = "Say a number."
    def reset(self, task):
        note("reset")
        self.task, self.left = task, 2
        return "Begin " + task["id"]
    def step(self, action):
        note("step")
        while self.task.get("waits") and not os.path.exists(beside("go")):
            time.sleep(0.01)
        self.left -= 1
        return self.task.get("last", "") * (not self.left) + action, int(action) / 7, not self.left
    def close(self):
        note("close")

def pay(t):
    note("pay")
    return {"game": t["score"], "size": len(t["task"].get("last", "")) * t["task"].get("rate", 1)}
`

func sayANumber(c simvllm.Call) string {
	return "<action>" + "0123456"[uint64(c.Seed)%7:][:1] + "</action>"
}

// hookFolder has a copy of the hooks.
type hookFolder string

func newHookFolder(t *testing.T, more string) hookFolder {
	return hookFolder(testenv.Folder(t, map[string]string{"hooks.py": hookSource + more}))
}

func (f hookFolder) name(c *config.Config) {
	c.Reward.Function, c.Env.Module = string(f)+"/hooks.py:pay", string(f)+"/hooks.py:Game"
}

func (f hookFolder) count(word string) int {
	notes, _ := os.ReadFile(filepath.Join(string(f), "notes"))
	return strings.Count(string(notes), word+"\n")
}

func hookSite(t *testing.T, tasks string) (*site, hookFolder) {
	s, f := newSite(t, 1, simvllm.Options{Policy: sayANumber}), newHookFolder(t, "")
	s.Tasks.Files, s.Tasks.Shuffle = []string{testenv.Folder(t, map[string]string{"t.jsonl": tasks}) + "/t.jsonl"}, false
	f.name(&s.Config)
	return s, f
}

func (s *site) workerWith(f hookFolder) process {
	c := config.Default()
	f.name(&c)
	own, err := wire.OpenHooks(s.Context(), &c, slog.New(slog.DiscardHandler))
	testenv.Must(s, err)
	s.Cleanup(own.Close)
	w := &fleet.Worker{Address: s.Fleet.Address, Fleet: s.Fleet.Name, Hooks: own, Log: progress.NewDisplay(s).Logger()}
	return s.spawn(w.Run)
}

func TestHooksGiveTheSameGroupsWhereverTheyRun(t *testing.T) {
	t.Parallel()
	const size = 5
	tasks := `{"id": "a"}` + "\n" + `{"id": "b", "last": "` + strings.Repeat("é", size) + `"}`
	alone, _ := hookSite(t, tasks)
	alone.Fleet.Address = ""
	alone.succeed(alone.coordinator())
	if got := alone.groups()[1].Members[0].Details.Terms["size"]; got != size {
		t.Fatalf("the size is %v", got)
	}

	relayed, head := hookSite(t, tasks)
	relayed.succeed(relayed.coordinator(), relayed.worker())
	if head.count("import") != 2 || head.count("step") != 12 || head.count("close") != 6 || head.count("pay") != 6 {
		t.Error("a plain worker loaded a hook, or a call was not made once")
	}

	local, head := hookSite(t, tasks)
	coordinator, same := local.coordinator(), newHookFolder(t, "")
	err := local.workerWith(newHookFolder(t, "# changed")).wait()
	if !fault.IsInput(err) || !strings.Contains(err.Error(), "this worker's env.module has the digest") {
		t.Errorf("a changed file gives %v", err)
	}
	local.succeed(coordinator, local.workerWith(same))
	if head.count("reset")+head.count("pay") != 0 || same.count("pay") != 6 {
		t.Error("the coordinator ran a hook that the worker has")
	}
	if !reflect.DeepEqual(relayed.groups(), alone.groups()) || !reflect.DeepEqual(local.groups(), alone.groups()) {
		t.Error("the groups differ from those of one process")
	}
}

func TestACallMayBeLargerThanAMessage(t *testing.T) {
	t.Parallel()
	const message = 256 << 10
	s, _ := hookSite(t, `{"id": "a", "last": "`+strings.Repeat("x", message)+`"}`)
	port := testenv.FreePort(t)
	clusterWith(t, &server.Options{Port: port, MaxPayload: message})
	s.Fleet.Address = fmt.Sprint("nats://127.0.0.1:", port)
	s.succeed(s.coordinator(), s.worker())
	if got := s.groups()[0].Members[0].Details.Terms["size"]; got != message || strings.Contains(s.logged(), "redoing") {
		t.Errorf("the size is %v:\n%s", got, s.logged())
	}
}

func TestASlowCallHoldsUpNoOtherAndInstancesCloseWhenTheirWorkerGoes(t *testing.T) {
	t.Parallel()
	s, head := hookSite(t, `{"id": "a", "waits": true}`+"\n"+`{"id": "b"}`)
	s.Policy.Concurrency = 6
	coordinator, first := s.coordinator(), s.worker()
	s.await("the other group", func() bool { return head.count("pay") == 3 && head.count("step") == 9 })
	first.stop()
	s.succeed(first)
	testenv.Must(t, os.WriteFile(filepath.Join(string(head), "go"), nil, 0o666))
	s.await("the instances to close", func() bool { return head.count("close") == 6 })
	s.succeed(coordinator, s.worker())
	if head.count("close") != head.count("reset") || len(s.groups()) != 2 {
		t.Errorf("%d of %d instances were closed", head.count("close"), head.count("reset"))
	}
}

func TestARelayedFailureKeepsItsTracebackAndItsKind(t *testing.T) {
	t.Parallel()
	for rate, retried := range map[string]bool{`null`: true, `"text"`: false} {
		s, _ := hookSite(t, `{"id": "a", "rate": `+rate+`}`)
		coordinator := s.coordinator()
		s.worker()
		_, traceback := fault.SplitTraceback(fmt.Sprint(coordinator.wait()))
		if !strings.Contains(strings.Join(traceback, "\n"), "in pay") || strings.Contains(s.logged(), "redoing") != retried {
			t.Errorf("a rate of %s gives %v:\n%s", rate, coordinator.wait(), s.logged())
		}
	}
}
