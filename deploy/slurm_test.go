//go:build linux

package deploy

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// job is train.sbatch on three nodes of two GPUs, with stand-ins for every program.
type job struct {
	*exec.Cmd
	dir    string
	stderr strings.Builder
}

func submit(t *testing.T, env ...string) *job {
	t.Parallel()
	here, _ := os.Getwd()
	j := &job{dir: t.TempDir()}
	for _, name := range []string{"srun", "scontrol", "curl", "vllm", "rollout", "grpo"} {
		if err := os.Symlink(filepath.Join(here, "testdata", "stand-in"), filepath.Join(j.dir, name)); err != nil {
			t.Fatal(err)
		}
	}
	j.Cmd = exec.Command(filepath.Join(here, "train.sbatch"), "--tasks", "t.jsonl", "--batches", "2", "--out", "runs/a")
	j.Dir, j.Stderr = j.dir, &j.stderr
	j.Env = append([]string{
		"PATH=" + j.dir + ":" + os.Getenv("PATH"), "CALLS=" + filepath.Join(j.dir, "calls"), "RESTART_SECONDS=0",
		"SLURM_JOB_ID=7", "SLURM_JOB_NODELIST=a,b,c", "SLURMD_NODENAME=a", "SLURM_GPUS_PER_NODE=a100:2",
	}, env...)
	if err := j.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = j.Process.Signal(syscall.SIGTERM) })
	return j
}

func (j *job) calls() string {
	text, _ := os.ReadFile(filepath.Join(j.dir, "calls"))
	return string(text)
}

func (j *job) status() int {
	_ = j.Wait()
	return j.ProcessState.ExitCode()
}

// commands returns the calls of rollout and grpo.
func (j *job) commands() (commands [][]string) {
	for line := range strings.Lines(j.calls()) {
		if command, _, ok := strings.Cut(line, " # "); ok && (strings.HasPrefix(line, "rollout") || strings.HasPrefix(line, "grpo")) {
			commands = append(commands, strings.Fields(command))
		}
	}
	return commands
}

func TestSlurmStartsEverythingAndEndsWithTheCoordinator(t *testing.T) {
	j := submit(t, "GRPO_STATUS=3")
	if status := j.status(); status != 3 {
		t.Fatalf("exit status %d\n%s", status, &j.stderr)
	}
	calls := j.calls()
	for _, node := range []string{"b", "c"} {
		for gpu := range 2 {
			_, rest, _ := strings.Cut(calls, fmt.Sprintf("--host %s --port 800%d", node, gpu))
			if line, _, _ := strings.Cut(rest, "\n"); !strings.Contains(line, fmt.Sprint("gpu=", 4+gpu, " ")) {
				t.Errorf("replica %d of %s: %q", gpu, node, line)
			}
		}
	}
	for want, n := range map[string]int{
		"--policy http://b:8000,http://b:8001,http://c:8000,http://c:8001 --embedder http://b:8100": 1,
		"9090 --fleet a:4222": 1, "sparse_disk": 4, "rollout worker --fleet tls://a:4222": 2, "--out runs/a #": 1,
		"token=48": 8, "vllm stopped": 5, "rollout stopped": 2, "requeue": 0,
	} {
		if strings.Count(calls, want) != n {
			t.Errorf("want %q %d times in\n%s", want, n, calls)
		}
	}
	checkSettings(t, "atommem", j.commands())
}

func TestSlurmLeavesTheServersOfOneNodeToTheCommand(t *testing.T) {
	j := submit(t, "SLURM_JOB_NODELIST=a", "GRPO_STATUS=3", "MODEL=my/model", "VLLM_ARGS=--seed 1")
	if j.status() != 3 || strings.Count(j.calls(), "\n") != 1 {
		t.Fatalf("%s%s", j.calls(), &j.stderr)
	}
	for _, want := range []string{"grpo train ", "--model my/model ", "launch.python=" + j.dir + " ", "launch.args=--seed,1 ", "--out runs/a #"} {
		if !strings.Contains(j.calls(), want) {
			t.Errorf("want %q in %s", want, j.calls())
		}
	}
}

func TestSlurmKeepsItsOwnCallsFromTheProxy(t *testing.T) {
	const own = "localhost,127.0.0.1,a,b,c"
	for given, want := range map[string]string{"no_proxy=": own, "no_proxy=.lab": ".lab," + own, "NO_PROXY=.lab": ".lab," + own, "no_proxy=*": "*"} {
		t.Run(given, func(t *testing.T) {
			j := submit(t, "GRPO_STATUS=3", "http_proxy=http://proxy.invalid", given)
			if j.status() != 3 || strings.Count(j.calls(), "direct="+want+";"+want+";") != 8 {
				t.Errorf("%s%s", j.calls(), &j.stderr)
			}
		})
	}
}

func TestSlurmRequeuesAtTheTimeLimitAfterAnOrderlyStop(t *testing.T) {
	j := submit(t)
	for deadline := time.Now().Add(time.Minute); !strings.Contains(j.calls(), "grpo train"); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the coordinator never started")
		}
	}
	_ = j.Process.Signal(syscall.SIGUSR1)
	j.status()
	if !strings.Contains(j.calls(), "grpo stopped\nscontrol requeue 7") {
		t.Errorf("%s%s", j.calls(), &j.stderr)
	}
}

func TestSlurmGoesOnWithoutAReplicaThatCannotStart(t *testing.T) {
	j := submit(t, "BROKEN=--host c --port 8001", "GRPO_STATUS=3")
	if j.status() != 3 || !strings.Contains(j.stderr.String(), "http://c:8001 did not start") ||
		strings.Count(j.stderr.String(), "policy-c-1 failed") != 5 {
		t.Errorf("%s%s", j.calls(), &j.stderr)
	}
}

func TestSlurmGivesUpWithoutTheEmbedderOrAnyReplica(t *testing.T) {
	for _, broken := range []string{"--port 8100", "--port 800"} {
		t.Run(broken, func(t *testing.T) {
			j := submit(t, "BROKEN="+broken)
			if j.status() != 1 || !strings.Contains(j.stderr.String(), "did not start") || strings.Contains(j.calls(), "grpo") {
				t.Errorf("%s%s", j.calls(), &j.stderr)
			}
		})
	}
}
