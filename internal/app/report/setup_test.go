package report

import (
	"bytes"
	"io"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/memroll/memroll/datasets"
	"github.com/memroll/memroll/internal/app/eval"
	"github.com/memroll/memroll/internal/app/report/reporttest"
	"github.com/memroll/memroll/internal/app/report/trace"
	"github.com/memroll/memroll/internal/app/sample"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv"
	"github.com/memroll/memroll/task"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func writeFile(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

func taskFile(t *testing.T, tasks ...task.Task) string {
	var b bytes.Buffer
	for _, one := range tasks {
		if err := datasets.Write(&b, one); err != nil {
			t.Fatal(err)
		}
	}
	return writeFile(t, filepath.Join(t.TempDir(), "tasks.jsonl"), b.String())
}

// simulate returns settings with a simulated server for the policy.
func simulate(t *testing.T, tasks string, policy func(simvllm.Call) string, settings ...string) config.Config {
	t.Setenv("HF_HUB_OFFLINE", "1")
	server := httptest.NewServer(simvllm.New(simvllm.Options{Tokenizer: tokenizertest.New(t), Policy: policy}))
	t.Cleanup(server.Close)
	c := config.Default()
	c.Tasks.Files, c.Policy.Tokenizer, c.Policy.URLs = []string{tasks}, tokenizertest.Dir(t), []string{server.URL}
	c.Rollout.GroupSize, c.Rollout.GroupsPerBatch, c.Policy.Attempts, c.Rollout.MemberAttempts = 4, 2, 1, 1
	testenv.Set(t, &c, settings...)
	return c
}

func rollOut(t *testing.T, c config.Config) string {
	dir := filepath.Join(t.TempDir(), "run")
	must(sample.Run(t.Context(), c, dir, progress.NewDisplay(io.Discard)))
	return dir
}

func evaluate(t *testing.T, c config.Config) string {
	dir := filepath.Join(t.TempDir(), "eval")
	must(eval.Run(t.Context(), must(eval.NewPlan(c, nil, nil)), dir, progress.NewDisplay(io.Discard)))
	return dir
}

// written is a report, read back.
type written struct {
	*testing.T
	page
	Written Written
}

func report(t *testing.T, o Options) written {
	t.Helper()
	w, err := Write(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	return written{t, reporttest.Block[page](t, w.Out, 0), w}
}

func (w written) group(i int) trace.Group {
	return reporttest.Block[trace.Group](w.T, w.Written.Out, i+1)
}

func (w written) chart(title string) chart {
	w.Helper()
	for _, tab := range w.Tabs {
		for _, s := range tab.Sections {
			for _, c := range s.Charts {
				if c.Title == title {
					return c
				}
			}
		}
	}
	w.Fatalf("there is no chart %q", title)
	return chart{}
}

func mentions(t *testing.T, texts []string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(strings.Join(texts, "\n"), want) {
			t.Errorf("%q is not in %q", want, texts)
		}
	}
}
