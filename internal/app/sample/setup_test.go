package sample_test

import (
	"context"
	"flag"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/memroll/memroll/internal/app/audit"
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

// A run waits for the disk much of its time, so more go at once than there are cores.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "4") // the command line is parsed later, and overrides it
	m.Run()
}

// bench is a run's settings and folder, with simulated servers.
type bench struct {
	*testing.T
	config.Config
	dir string

	stderr testenv.Transcript
}

// builtIn is the setting for tests that are about the prompts themselves.
const builtIn = "env.templates="

// newBench has groups of 4 and batches of 2. Each task takes 6 steps: three
// chunks, a Read and an answer, and an answer from the same Read.
func newBench(t *testing.T, tasks int, settings ...string) *bench {
	b := &bench{T: t, Config: config.Default(), dir: filepath.Join(t.TempDir(), "run")}
	b.Tasks.Files, b.Policy.Tokenizer = []string{scripted.Tasks(t, 0, tasks)}, tokenizertest.Dir(t)
	b.Env.Templates = simtest.BriefTemplates(t)
	b.set("env.chunk_documents=1", "rollout.group_size=4", "rollout.groups_per_batch=2", "policy.attempts=1", "embedder.attempts=1", "judge.attempts=1")
	b.set(settings...)
	return b
}

func (b *bench) set(settings ...string) {
	b.Helper()
	testenv.Set(b.T, &b.Config, settings...)
}

func (b *bench) serve(o simvllm.Options) (*simvllm.Server, string) {
	if o.Policy == nil {
		o.Policy = scripted.Fallible
	}
	o.Tokenizer = tokenizertest.New(b.T)
	sim := simvllm.New(o)
	return sim, simtest.InMemory(b.T, sim)
}

// policy adds a replica.
func (b *bench) policy(o simvllm.Options) *simvllm.Server {
	sim, url := b.serve(o)
	b.Policy.URLs = append(b.Policy.URLs, url)
	return sim
}

func (b *bench) try(ctx context.Context) (sample.Summary, error) {
	return sample.Run(ctx, b.Config, b.dir, progress.NewDisplay(&b.stderr))
}

// run requires a run to succeed and its folder to pass `grpo verify`.
func (b *bench) run() sample.Summary {
	b.Helper()
	s, err := b.try(b.Context())
	if err != nil {
		b.Fatalf("%v\n%s", err, &b.stderr)
	}
	if v, err := audit.Verify(b.Context(), b.dir); err != nil || !v.OK {
		b.Fatalf("verify: %v %q", err, v.Problems)
	}
	return s
}

func (b *bench) groups() []trajectory.Group { return runtest.Groups(b.T, b.dir) }

func (b *bench) taskIDs() string {
	var ids []string
	for _, g := range b.groups() {
		ids = append(ids, g.TaskID)
	}
	return strings.Join(ids, " ")
}

// undisturbed returns the groups of a run in which nothing goes wrong.
func undisturbed(t *testing.T, tasks int) []trajectory.Group {
	calm.Lock()
	defer calm.Unlock()
	if len(calm.groups) < tasks {
		b := newBench(t, max(tasks, 7))
		b.policy(simvllm.Options{})
		b.run()
		calm.groups = b.groups()
	}
	return calm.groups[:tasks]
}

// calm is shared, as a shorter run's groups are the first of a longer one's.
var calm struct {
	sync.Mutex
	groups []trajectory.Group
}

// isStep tells an episode's calls from probes.
func isStep(c simvllm.Call) bool { return strings.Contains(c.Prompt, "# Actions") }
