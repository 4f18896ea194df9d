//go:build slow && linux

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/runfolder/runtest"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/testenv"
	"github.com/memroll/memroll/internal/testkit/testenv/simtest"
)

// machine has four cards of 80 GB by its nvidia-smi, and the stand-ins.
type machine struct {
	*testing.T
	dir, model, visible string
	settings            []string
}

const modelConfig = `{"model_type": "qwen3", "num_hidden_layers": %d, "hidden_size": 1024, "intermediate_size": 3072,
	"num_attention_heads": 16, "num_key_value_heads": 8, "vocab_size": 1000, "max_position_embeddings": 32768}`

// newMachine installs the server in an environment of its own. The model's folder is called 0, like its version.
func newMachine(t *testing.T, server, visible string) *machine {
	t.Parallel()
	m := &machine{T: t, visible: visible, dir: testenv.Folder(t, map[string]string{
		"bin/nvidia-smi":       "#!/bin/sh\nfor n in 0 1 2 3; do echo \"$n, GPU-$n$n, H100, 81559, 0, Disabled\"; done\n",
		"embedder/config.json": fmt.Sprintf(modelConfig, 2), "huge/config.json": fmt.Sprintf(modelConfig, 4000),
		"0/config.json": fmt.Sprintf(modelConfig, 4), "own/bin/python": "",
	})}
	m.model = m.path("0")
	self, _ := os.Executable()
	for _, err := range []error{
		os.Chmod(m.path("bin/nvidia-smi"), 0o777), os.CopyFS(m.model, os.DirFS(tokenizertest.Dir(t))),
		os.Symlink(self, m.path("own/bin/"+server)), os.Symlink(self, m.path("bin/memroll-trainer")),
	} {
		testenv.Must(t, err)
	}
	m.settings = []string{"--set", "launch.python=" + m.path("own"), "--set", "env.templates=" + simtest.BriefTemplates(t), "--set", "launch.embedder=" + m.path("embedder")}
	return m
}

func (m *machine) path(name string) string { return filepath.Join(m.dir, name) }

func (m *machine) touch(name string) { testenv.Must(m.T, os.WriteFile(m.path(name), nil, 0o666)) }

func (m *machine) remove(name string) { testenv.Must(m.T, os.Remove(m.path(name))) }

// start runs a command, whose first words have no spaces within them, with the machine's settings.
func (m *machine) start(command string, args ...string) *process {
	words := strings.Fields(command)
	p := &process{Cmd: program(m.T, words[0], slices.Concat(words[1:], m.settings, args)...)}
	p.Env = append(os.Environ(), "PATH="+m.path("bin")+":"+os.Getenv("PATH"), "MEMROLL_PYTHON=", "TMPDIR="+m.dir, machineVariable+"="+m.dir, "CUDA_VISIBLE_DEVICES="+m.visible)
	p.Dir, p.Stdout, p.Stderr = m.dir, &p.output, &p.output
	testenv.Must(m.T, p.Start())
	p.wait = sync.OnceValue(p.Wait)
	m.Cleanup(func() { _ = p.wait() })
	return p
}

func (m *machine) train(args ...string) *process {
	return m.start("grpo train --out run --group-size 3 --groups-per-batch 2", append([]string{"--model", m.model, "--tasks", scripted.Tasks(m.T, 0, 20)}, args...)...)
}

// ends requires an exit status, and that the command has left no process behind.
func (m *machine) ends(p *process, status int) {
	m.Helper()
	if _ = p.wait(); p.ProcessState.ExitCode() != status {
		m.Fatalf("%v: %v, want %d\n%s", p.Args, p.ProcessState, status, p)
	}
	await(m.T, "every process to end", p, func() bool {
		return !slices.ContainsFunc(m.started(), func(s standIn) bool { return alive(s.ID) || alive(s.Engine) })
	})
	if collisions := contents(m.path("collisions")); collisions != "" {
		m.Fatalf("%s%s", collisions, p)
	}
}

func (m *machine) started() (all []standIn) {
	for line := range strings.Lines(strings.TrimSpace(contents(m.path("started")))) {
		all = append(all, decode[standIn](m.T, []byte(line)))
	}
	return all
}

// placed returns each role that was started since the first n processes, with its GPUs.
func (m *machine) placed(n int) string {
	var each []string
	for _, s := range m.started()[n:] {
		switch {
		case s.embeds():
			each = append(each, "embedder "+s.GPUs)
		case s.Args[0] != "track":
			each = append(each, s.Args[0]+" "+s.GPUs)
		}
	}
	slices.Sort(each)
	return strings.Join(each, "; ")
}

// replicas returns every policy server that a GPU has had.
func (m *machine) replicas(gpu string) []standIn {
	return slices.DeleteFunc(m.started(), func(s standIn) bool { return s.Args[0] != "serve" || s.embeds() || s.GPUs != gpu })
}

func (m *machine) killReplica(gpu string) {
	all := m.replicas(gpu)
	testenv.Must(m.T, syscall.Kill(all[len(all)-1].ID, syscall.SIGKILL))
}

func (m *machine) awaitTraining(p *process, batch int) {
	await(m.T, fmt.Sprint("batch ", batch), p, func() bool {
		return slices.Contains(strings.Fields(contents(m.path("trained"))), fmt.Sprint(batch)) || !alive(p.Process.Pid)
	})
	if !alive(p.Process.Pid) {
		m.Fatalf("it ended before batch %d:\n%s", batch, p)
	}
}

func (m *machine) awaitText(p *process, text string) {
	await(m.T, text, p, func() bool { return strings.Contains(p.String(), text) || !alive(p.Process.Pid) })
}

// wantOnPolicy requires that the version before each batch wrote all of its steps.
func (m *machine) wantOnPolicy(batches int) {
	m.Helper()
	stored := runtest.Batches(m.T, m.path("run"))
	if len(stored) != batches {
		m.Errorf("%d batches, want %d", len(stored), batches)
	}
	for version, groups := range stored {
		for _, g := range groups {
			for _, member := range g.Members {
				for _, step := range member.Steps {
					if int(step.PolicyVersion) != version || !strings.HasSuffix(step.Completion, fmt.Sprint(" by ", version)) {
						m.Fatalf("batch %d has a step marked version %d: %q", version+1, step.PolicyVersion, step.Completion)
					}
				}
			}
		}
	}
}

func TestColocatedServersRestartAroundTheTrainerAndEndWithAKilledCommand(t *testing.T) {
	m := newMachine(t, "vllm", "3,GPU-11")
	args := []string{"--batches", "5", "--set", "train.placement=colocated", "--set", "trainer.device=cuda", "--set", "launch.args=--enforce-eager"}
	m.touch("training-2")
	m.touch("training-4")
	p := m.train(args...)
	m.awaitTraining(p, 2)
	if got, want := m.placed(0), "check 3,1; embedder 1; serve 1; serve 3; train 3,1"; got != want || !m.replicas("1")[0].has("--enforce-eager") {
		t.Errorf("started %s, want %s\n%s", got, want, p)
	}

	// A replica that dies under the trainer must wait for it, and the next batch's training for the replica.
	m.touch("slow")
	m.killReplica("1")
	m.awaitText(p, "restart 1 of 3")
	time.Sleep(time.Second)
	m.remove("training-2")
	m.awaitText(p, "the trainer waits for a server that is loading")
	m.remove("slow")
	m.awaitTraining(p, 4)
	if both := m.replicas("1"); len(both) != 2 || !slices.Equal(both[0].Args, both[1].Args) {
		t.Errorf("GPU 1 has had %+v", both)
	}

	p.kill()
	m.ends(p, -1)
	m.remove("training-4")
	// It resumes on other GPUs, with a batch that is not yet trained on.
	before := len(m.started())
	m.visible = "0"
	m.ends(m.start("grpo train --config run/config.yaml --out run"), 0)
	if got, want := m.placed(before), "check 0; embedder 0; serve 0; train 0"; got != want {
		t.Errorf("started %s, want %s", got, want)
	}
	m.wantOnPolicy(5)
	if stored := contents(m.path("run/config.yaml")); strings.Contains(stored, "http://") || count(m.path("run/logs"), "*.log") != 3 {
		t.Errorf("%d logs, and the settings\n%s", count(m.path("run/logs"), "*.log"), stored)
	}
}

func TestAModelThatTheSettingsOverrideIsNotIgnoredInSilence(t *testing.T) {
	m := newMachine(t, "vllm", "0")
	p := m.start("rollout eval --model other", "--set", "trainer.model="+m.model, "--tasks", scripted.Tasks(t, 0, 1))
	if m.ends(p, 0); !strings.Contains(p.String(), "to load other, add --set trainer.model=") {
		t.Errorf("%s", p)
	}
}

func TestARestartedServerGetsTheCurrentWeights(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ server, rank, preset string }{{"vllm", "0", ""}, {"vllm", "8", "huge"}, {"sglang", "0", ""}, {"sglang", "8", ""}} {
		t.Run(c.server+" with rank "+c.rank, func(t *testing.T) {
			m := newMachine(t, c.server, "2,3")
			m.touch("training-2")
			m.touch("training-3")
			args := []string{"--batches", "4", "--set", "trainer.lora_rank=" + c.rank, "--set", "launch.restarts=1", "--set", "rollout.outage_timeout=1s"}
			p := m.train(args...)
			m.awaitTraining(p, 2)
			if got, want := m.placed(0), "embedder 3; serve 3; train 2"; got != want {
				t.Fatalf("started %s, want %s", got, want)
			}
			m.touch("slow")
			m.killReplica("3")
			m.remove("training-2")
			if c.server == "vllm" && c.rank == "0" { // the restart outlasts the outage timeout
				m.awaitText(p, "the policy is down")
				time.Sleep(1500 * time.Millisecond)
			}
			m.remove("slow")
			m.awaitTraining(p, 3)
			m.wantOnPolicy(3)

			m.killReplica("3")
			m.ends(p, 1)
			if want := "grpo: the server policy-0 ended (signal: killed); see run/logs/policy-0.log, whose last line is: loading the model"; !strings.Contains(p.String(), want) {
				t.Errorf("want %q in\n%s", want, p)
			}
			// Its checkpoints are evaluated on servers that can load them, with the embedder of their training and not a preset's.
			before := len(m.started())
			m.ends(m.start("rollout eval --checkpoint run", "--set", "launch.embedder="+c.preset, "--tasks", scripted.Tasks(t, 30, 31), "--model", m.model), 0)
			if got, want := m.placed(before), "embedder 3; serve 2; serve 3"; got != want {
				t.Errorf("the evaluation started %s, want %s", got, want)
			}
		})
	}
}

func TestEveryCommandStartsItsServersAndStopsThem(t *testing.T) {
	t.Parallel()
	for command, want := range map[string]string{
		"rollout run --groups 2 --group-size 2 --out run":  "embedder 2; serve 1; serve 2",
		"rollout eval --out run":                           "embedder 2; serve 1; serve 2",
		"rollout doctor":                                   "check 1,2; embedder 2; serve 1; serve 2",
		"rollout fluxmem consolidate --graph graph.db":     "embedder 2; serve 1; serve 2",
		"rollout memforest ingest --forest f.db --task t0": "embedder 2; serve 1; serve 2",
		"rollout eval --set embedder.model=":               "serve 1; serve 2",
		// The row with no change and its variant are each trained, and then both are scored.
		"rollout ablate --variant no-update --train --yes --out ablation": "embedder 2; embedder 2; embedder 2; serve 1; serve 2; serve 2; serve 2; train 1; train 1",
	} {
		t.Run(command, func(t *testing.T) {
			m := newMachine(t, "vllm", "1,2")
			args := []string{"--model", m.model, "--tasks", scripted.Tasks(t, 0, 2)}
			if strings.Contains(command, "--train") {
				args = append(args, "--train-tasks", scripted.Tasks(t, 10, 12), "--batches", "1", "--set", "rollout.group_size=8", "--set", "rollout.groups_per_batch=2")
			}
			p := m.start(command, args...)
			m.ends(p, 0)
			if got := m.placed(0); got != want {
				t.Errorf("started %s, want %s\n%s", got, want, p)
			}
			if count(m.dir, "memroll-servers-*") > 0 || strings.Contains(contents(m.path("run/config.yaml")), "http://") {
				t.Errorf("temporary logs are left, or an address is stored")
			}
		})
	}
}

func TestDemonstrationsStartOnlyTheEmbedder(t *testing.T) {
	m := newMachine(t, "vllm", "2")
	p := m.start("rollout data demos --out demos.jsonl", "--tasks", scripted.Tasks(t, 0, 2), "--tokenizer", m.model, "--set", "embedder.model="+m.path("embedder"))
	if m.ends(p, 0); m.placed(0) != "embedder 2" {
		t.Errorf("started %s\n%s", m.placed(0), p)
	}
}

// SGLang's key stays with the coordinator.
func TestAWorkerOnTheSameMachineSamplesFromTheCoordinatorsServers(t *testing.T) {
	m := newMachine(t, "sglang", "2,3")
	address := freeAddress(t)
	p := m.train("--batches", "2", "--fleet", address)
	worker := start(t, "rollout", "worker", "--fleet", "nats://"+address)
	m.ends(p, 0)
	m.wantOnPolicy(2)
	if got, want := m.placed(0), "embedder 3; serve 3; train 2"; got != want {
		t.Errorf("started %s, want %s\n%s%s", got, want, p, worker)
	}
}

func TestTheServiceEndsWithAServerThatKeepsDying(t *testing.T) {
	m := newMachine(t, "vllm", "0")
	address := freeAddress(t)
	p := m.start("rollout serve --set launch.restarts=0", "--model", m.model, "--listen", address)
	m.awaitText(p, "http://"+address)
	response, err := http.Get("http://" + address + "/openapi.yaml")
	if err != nil || response.Body.Close() != nil {
		t.Fatalf("%v\n%s", err, p)
	}
	m.killReplica("0")
	if m.ends(p, 1); !strings.Contains(p.String(), "launch.restarts is 0") || count(m.dir, "memroll-servers-*/policy-0.log") != 1 {
		t.Errorf("%s", p)
	}
}

func TestWithGPUsAndNoServerOnlyTrainingIsRefused(t *testing.T) {
	if exec.Command("sh", "-c", "command -v vllm || command -v sglang").Run() == nil {
		t.Skip("a real server is on PATH")
	}
	m := newMachine(t, "vllm", "0")
	m.settings = append(m.settings, "--set", "launch.python=", "--set", "trainer.device=cuda")
	m.ends(m.train("--batches", "1"), 2)
	p := m.start("rollout eval", "--model", m.model, "--tasks", scripted.Tasks(t, 0, 1))
	if m.ends(p, 1); !strings.Contains(p.String(), "starting the local server") { // which the trainer's stand-in cannot be
		t.Errorf("%s", p)
	}
}

func TestWhatCannotRunIsRefusedBeforeAnythingLoads(t *testing.T) {
	m := newMachine(t, "vllm", "0")
	for want, args := range map[string][]string{
		"GB":                  {"--model", m.path("huge")},
		"no program sglang":   {"--set", "launch.server=sglang"},
		"is not a run folder": {"--out", m.path("own")},
	} {
		p := m.train(append(args, "--batches", "1", "--set", "train.placement=colocated")...)
		if m.ends(p, 2); !strings.Contains(p.String(), want) || len(m.started()) > 0 || count(m.dir, "run")+count(m.dir, "own/logs") > 0 {
			t.Errorf("started %q, and want %q in\n%s", m.placed(0), want, p)
		}
	}
}
