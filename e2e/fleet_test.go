//go:build slow && unix

package e2e

import (
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

// simulate starts a simulated replica on which the given share of calls fail.
// Each takes the time in slow, if that is not nil, and a little more.
func simulate(t *testing.T, seed uint64, share float64, slow *atomic.Int64) *httptest.Server {
	faults := []simvllm.Fault{simvllm.Status500, simvllm.Status429, simvllm.Reset, simvllm.Hang, simvllm.CutJSON, simvllm.Abort}
	var mu sync.Mutex
	r := rand.New(rand.NewPCG(seed, 5))
	server := httptest.NewServer(simvllm.New(simvllm.Options{
		Tokenizer: tokenizertest.New(t), Policy: scripted.Fallible,
		Latency: func(c simvllm.Call) time.Duration {
			return time.Duration(cmp.Or(slow, new(atomic.Int64)).Load()) + time.Duration(c.Seed%20)*time.Millisecond
		},
		Fault: func(c simvllm.Call) simvllm.Fault {
			mu.Lock()
			defer mu.Unlock()
			if !strings.Contains(c.Prompt, "# Actions") || r.Float64() >= share {
				return simvllm.NoFault
			}
			return faults[r.IntN(len(faults))]
		},
	}))
	t.Cleanup(server.Close)
	return server
}

func sameBatches(t *testing.T, got, want string, batches int) {
	t.Helper()
	run(t, "grpo", "verify", got)
	for n := 1; n <= batches; n++ {
		name := fmt.Sprintf("batches/%06d.arrow", n)
		a, _ := os.ReadFile(filepath.Join(got, name))
		if b, _ := os.ReadFile(filepath.Join(want, name)); len(a) == 0 || !bytes.Equal(a, b) {
			t.Errorf("%s differs from an undisturbed process's", name)
		}
	}
	if n := count(got, "batches/*"); n != batches {
		t.Errorf("%d batches, want %d", n, batches)
	}
}

func TestAFleetSurvivesEveryFaultAtOnce(t *testing.T) {
	t.Setenv("MEMROLL_FLEET_TOKEN", "a test's token")
	common := []string{"run", "--tasks", scripted.Tasks(t, 0, 200), "--tokenizer", tokenizertest.Dir(t), "--groups-per-batch", "10", "--set", "policy.timeout=3s"}
	calm, out, address := filepath.Join(t.TempDir(), "calm"), filepath.Join(t.TempDir(), "run"), freeAddress(t)
	run(t, "rollout", append(common, "--out", calm, "--policy", simulate(t, 0, 0, nil).URL, "--set", "policy.timeout=1m")...)

	// However fast the machine, the run must outlast the faults.
	var slow atomic.Int64
	slow.Store(int64(700 * time.Millisecond))
	kept, lost := simulate(t, 1, 0.1, &slow), simulate(t, 2, 0.1, &slow)
	coordinate := func() *process {
		return start(t, "rollout", append(common, "--out", out, "--fleet", address, "--policy", kept.URL+","+lost.URL)...)
	}
	join := func() *process {
		return start(t, "rollout", "worker", "--fleet", "nats://"+address, "--concurrency", "48")
	}
	workers := []*process{join(), join(), join(), join()}
	head := coordinate()
	reach := func(batches int) {
		await(t, "batches", head, func() bool { return count(out, "batches/*.arrow") >= batches })
	}

	reach(1)
	workers[0].kill()
	workers[0] = join()
	_ = workers[1].Process.Signal(syscall.SIGSTOP)
	await(t, "both workers' groups to be handed on", head, func() bool { return strings.Count(head.String(), "has been silent for 10s") >= 2 })
	_ = workers[1].Process.Signal(syscall.SIGCONT)
	await(t, "the thawed worker", head, func() bool {
		return strings.Count(head.String(), fmt.Sprintf("-%d joined", workers[1].Process.Pid)) == 2
	})
	if status := string(run(t, "rollout", "status", "--fleet", "nats://"+address)); !strings.Contains(status, "2 workers lost") {
		t.Errorf("status:\n%s", status)
	}

	lost.Listener.Close()
	lost.CloseClientConnections()
	await(t, "the replica to be taken out", head, func() bool { return strings.Contains(head.String(), "is out until it answers again") })
	if head.kill(); count(out, "batches/*.arrow") == 20 {
		t.Fatalf("the run was over before the last fault:\n%s", head)
	}
	slow.Store(0)
	head = coordinate() // with one of its replicas still gone
	if err := head.wait(); err != nil {
		t.Fatalf("%v\n%s", err, head)
	}
	for _, w := range workers {
		if err := w.wait(); err != nil {
			t.Errorf("a worker: %v\n%s", err, w)
		}
	}
	sameBatches(t, out, calm, 20)
}

func TestASignalKeepsWhatIsFinished(t *testing.T) {
	var slow atomic.Int64
	common := []string{"run", "--tasks", scripted.Tasks(t, 0, 40), "--tokenizer", tokenizertest.Dir(t), "--groups-per-batch", "4", "--concurrency", "32", "--policy", simulate(t, 0, 0, &slow).URL}
	calm, out := filepath.Join(t.TempDir(), "calm"), filepath.Join(t.TempDir(), "run")
	run(t, "rollout", append(common, "--out", calm)...)
	slow.Store(int64(50 * time.Millisecond))
	for i, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		p := start(t, "rollout", append(common, "--out", out)...)
		await(t, "a batch", p, func() bool { return count(out, "batches/*.arrow") > 2*i })
		_ = p.Process.Signal(signal)
		if _ = p.wait(); p.ProcessState.ExitCode() != 1 || !strings.HasSuffix(p.String(), "rollout: interrupted; finished work is kept, and the same command goes on from there\n") {
			t.Errorf("%v: %v\n%s", signal, p.ProcessState, p)
		}
		run(t, "grpo", "verify", out)
	}
	slow.Store(0)
	run(t, "rollout", append(common, "--out", out)...)
	sameBatches(t, out, calm, 10)
}

// A limit on the size of files makes writes fail part-way, as a full disk does.
func TestAFullDiskStopsTheRunWithAFolderThatResumes(t *testing.T) {
	common := []string{"run", "--tasks", scripted.Tasks(t, 0, 16), "--tokenizer", tokenizertest.Dir(t), "--groups-per-batch", "8", "--policy", simulate(t, 0, 0, nil).URL}
	calm, out := filepath.Join(t.TempDir(), "calm"), filepath.Join(t.TempDir(), "run")
	run(t, "rollout", append(common, "--out", calm)...)
	batch, _ := os.Stat(filepath.Join(calm, "batches", "000001.arrow"))
	for name, size := range map[string]int64{"pending": batch.Size() / 16, "batches": batch.Size() / 2} {
		_ = os.RemoveAll(out)
		limited := fmt.Sprintf(`trap "" XFSZ; ulimit -f %d; exec "$@"`, size/512)
		cmd := program(t, "rollout", append(common, "--out", out)...)
		cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", limited, "sh"}, cmd.Args...)
		output, _ := cmd.CombinedOutput()
		lines := strings.Split(strings.TrimSpace(string(output)), "\n")
		if last := lines[len(lines)-1]; cmd.ProcessState.ExitCode() != 1 || !strings.Contains(last, name) || !strings.Contains(last, "file too large") {
			t.Errorf("%v\n%s", cmd.ProcessState, output)
		}
		run(t, "rollout", append(common, "--out", out)...)
		sameBatches(t, out, calm, 2)
	}
}
