package eval_test

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/memroll/memroll/datasets"
	"github.com/memroll/memroll/internal/app/eval"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv"
	"github.com/memroll/memroll/internal/testkit/testenv/simtest"
	"github.com/memroll/memroll/task"
)

// bench is an evaluation's settings and folder, with a simulated policy.
type bench struct {
	*testing.T
	config.Config
	dir                string
	checkpoints, given []string
	sim                *simvllm.Server
	// calls counts the policy's replies, without probes.
	calls  atomic.Int64
	stderr testenv.Transcript
}

var asked = regexp.MustCompile(`# Question\nWhere does (\w+) live\?`)

// player is scripted.Retriever, and also answers from passages.
func player(c simvllm.Call) string {
	if !strings.Contains(c.Prompt, "# Passages") {
		return scripted.Retriever(c)
	}
	_, rest, found := strings.Cut(c.Prompt, asked.FindStringSubmatch(c.Prompt)[1]+" lives in ")
	if city, _, _ := strings.Cut(rest, "."); found {
		return "<answer>" + city + "</answer>"
	}
	return "<answer>unknown</answer>"
}

func isStep(c simvllm.Call) bool {
	return strings.Contains(c.Prompt, "# Actions") || strings.Contains(c.Prompt, "# Passages")
}

func isCRUD(c simvllm.Call) bool { return strings.Contains(c.Prompt, "# Actions") }

var defaults = sync.OnceValue(config.Default)

func newBench(t *testing.T, tasks int, o simvllm.Options, settings ...string) *bench {
	t.Parallel()
	b := &bench{T: t, Config: defaults(), dir: filepath.Join(t.TempDir(), "eval")}
	b.Eval.Files, b.Policy.Tokenizer = []string{scripted.Tasks(t, 0, tasks)}, tokenizertest.Dir(t)
	b.set("env.chunk_documents=1", "env.top_k=1", "policy.attempts=1", "judge.attempts=1", "rollout.member_attempts=1")
	b.set(settings...)
	policy := o.Policy
	if policy == nil {
		policy = player
	}
	o.Policy = func(c simvllm.Call) string {
		if !isStep(c) {
			return "ok"
		}
		b.calls.Add(1)
		return policy(c)
	}
	var url string
	b.sim, url = b.serve(o)
	b.Policy.URLs = []string{url}
	return b
}

func (b *bench) serve(o simvllm.Options) (*simvllm.Server, string) {
	sim, server := simtest.Serve(b.T, o)
	return sim, server.URL
}

func (b *bench) set(settings ...string) {
	b.Helper()
	testenv.Set(b.T, &b.Config, settings...)
}

// write makes a file under a temporary folder, and returns the path.
func (b *bench) write(dir, name, text string) string {
	path := filepath.Join(dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		b.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
		b.Fatal(err)
	}
	return path
}

func (b *bench) tasks(tasks ...task.Task) {
	var text bytes.Buffer
	for _, t := range tasks {
		if err := datasets.Write(&text, t); err != nil {
			b.Fatal(err)
		}
	}
	b.Eval.Files = []string{b.write(b.TempDir(), "own.jsonl", text.String())}
}

func (b *bench) Write(p []byte) (int, error) { return b.stderr.Write(p) }

func (b *bench) try(ctx context.Context) (eval.Summary, error) {
	b.calls.Store(0)
	p, err := eval.NewPlan(b.Config, b.checkpoints, b.given)
	if err != nil {
		return eval.Summary{}, err
	}
	return eval.Run(ctx, p, b.dir, progress.NewDisplay(b))
}

func (b *bench) run() eval.Summary {
	b.Helper()
	s, err := b.try(b.Context())
	if err != nil {
		b.Fatalf("%v\n%s", err, &b.stderr)
	}
	if violations := b.sim.Violations(); len(violations) > 0 {
		b.Fatalf("out of order: %q", violations)
	}
	return s
}

func (b *bench) read(name string) string {
	b.Helper()
	text, err := os.ReadFile(filepath.Join(b.dir, name))
	if err != nil {
		b.Fatal(err)
	}
	return string(text)
}

func (b *bench) results() (results []eval.Result) {
	for line := range strings.Lines(b.read(eval.ResultsFile)) {
		var r eval.Result
		if err := json.Unmarshal([]byte(line), &r); err != nil {
			b.Fatal(err)
		}
		results = append(results, r)
	}
	return results
}

func (b *bench) want(what string, got *float64, want float64) {
	b.Helper()
	if got == nil {
		b.Errorf("%s is null, want %v", what, want)
	} else if d := *got - want; d > 1e-9 || d < -1e-9 {
		b.Errorf("%s is %v, want %v", what, *got, want)
	}
}
