//go:build slow && unix

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/memory/memforest/foresttest"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv"
)

// A sandbox is a reader's terminal: a folder with the files that the manual
// names, and variables that last from one statement to the next. Every address
// in a statement is replaced by a free loopback one before it runs.
type sandbox struct {
	t         *testing.T
	dir       string
	env       []string
	tokenizer string
	simulated map[string]string // the real address, by the documented one
	listening map[string]string // that of the page's own servers, by the documented port
}

func newSandbox(t *testing.T) *sandbox {
	root, python := testenv.Root(t), testenv.Python(t)
	b := &sandbox{t: t, dir: t.TempDir(), tokenizer: tokenizertest.Dir(t), simulated: map[string]string{}, listening: map[string]string{}}
	sample := func(name string) string { return contents(filepath.Join(root, "datasets/testdata", name)) }
	runPython := "#!/bin/sh\nexec \"$MEMROLL_PYTHON\" "
	for names, text := range map[string]string{
		"tasks.jsonl train.jsonl": contents(scripted.Tasks(t, 0, 8)),
		"dev.jsonl":               contents(scripted.Tasks(t, 8, 10)),
		"sources/train.json":      multiHop(0),
		// A benchmark is known by its content, so one format serves for all three.
		"sources/validation.json":                 multiHop(1),
		"data/2wiki/dev.json":                     multiHop(2),
		"data/musique/musique_ans_v1.0_dev.jsonl": multiHop(3),
		"data/locomo/locomo10.json":               strings.ReplaceAll(sample("locomo.json"), `"conv-1"`, `"conv-26"`),
		"data/longmemeval/longmemeval_s_cleaned.json longmemeval_m_cleaned.json": sample("longmemeval.json"),
		"questions_32k.csv":                  sample("personamem/questions_32k.csv"),
		"shared_contexts_32k.jsonl":          sample("personamem/shared_contexts_32k.jsonl"),
		".venv/bin/python .venv/bin/python3": runPython + `"$@"`,
		".venv/bin/memroll-trainer":          runPython + `-m memroll_trainer "$@"`,
	} {
		for name := range strings.FieldsSeq(names) {
			b.must(os.WriteFile(b.path(name), []byte(strings.TrimSpace(text)+"\n"), 0o755))
		}
	}
	for name, from := range map[string]string{
		".": "testdata/manual", "examples": root + "/examples", "quickstart": root + "/quickstart", "Qwen/Qwen3-8B": b.tokenizer, "Qwen/Qwen3-1.7B": b.tokenizer,
	} {
		b.must(os.CopyFS(b.path(name), os.DirFS(from)))
	}
	for _, name := range []string{"rollout", "grpo"} {
		b.must(os.Symlink(filepath.Join(bin, name), b.path("bin/"+name)))
	}
	outside := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("a command tried to reach %s; add it to notRun", r.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(outside.Close)
	b.env = []string{
		"PATH=" + b.path("bin") + ":" + b.path(".venv/bin") + ":" + os.Getenv("PATH"), "HOME=" + b.dir, "TMPDIR=" + t.TempDir(),
		"MEMROLL_PYTHON=" + python, "PYTHONPATH=" + filepath.Join(root, "trainer/src") + ":" + filepath.Join(root, "python/src"),
		"HF_HUB_OFFLINE=1", "http_proxy=" + outside.URL, "https_proxy=" + outside.URL, "no_proxy=127.0.0.1",
		"MEMROLL_GROUP_SIZE=2", "MEMROLL_LIMIT=1", // less work for the same commands
	}
	return b
}

// multiHop is a file in HotpotQA's format, with enough paragraphs for tasks of 800.
func multiHop(file int) string {
	var records []any
	for q := range 90 {
		var paragraphs [][]any
		for p := range 10 {
			person := fmt.Sprintf("Ada%d_%d_%d", file, q, p)
			paragraphs = append(paragraphs, []any{person, []string{person + " lives in Lima."}})
		}
		records = append(records, map[string]any{
			"_id": fmt.Sprint("h", file, "-", q), "question": fmt.Sprintf("Where does %s live?", paragraphs[0][0]), "answer": "Lima",
			"type": "bridge", "level": "easy", "supporting_facts": [][]any{{paragraphs[0][0], 0}}, "context": paragraphs,
		})
	}
	text, _ := json.Marshal(records)
	return string(text)
}

func (b *sandbox) must(err error) {
	if b.t.Helper(); err != nil {
		b.t.Fatal(err)
	}
}

// path makes the folders above a file of the sandbox.
func (b *sandbox) path(name string) string {
	path := filepath.Join(b.dir, name)
	b.must(os.MkdirAll(filepath.Dir(path), 0o777))
	return path
}

func (b *sandbox) getenv(name string) string {
	for _, variable := range b.env {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}

// everyModel plays the judge, the policy and memforest's model.
func everyModel(c simvllm.Call) string {
	switch {
	case strings.Contains(c.Prompt, "INCORRECT"):
		return "CORRECT"
	case strings.Contains(c.Prompt, "<read_memory>"):
		return scripted.Fallible(c)
	}
	return foresttest.Reply(c.Prompt)
}

// server returns where a documented address leads.
func (b *sandbox) server(documented string) string {
	host, port, _ := strings.Cut(documented, ":")
	if own := b.listening[port]; own != "" {
		return own
	}
	if host == "127.0.0.1" {
		documented = "localhost:" + port
	}
	if b.simulated[documented] == "" {
		sim := simvllm.New(simvllm.Options{
			Weights: b.tokenizer, Tokenizer: tokenizertest.New(b.t), Policy: everyModel, MaxLen: 131072, LogprobMode: "processed", EmbedSize: 64,
		})
		s := httptest.NewServer(sim.WithRerank(func(_, text string) float64 { return 1 / float64(1+len(text)) }))
		b.t.Cleanup(s.Close)
		b.simulated[documented] = s.Listener.Addr().String()
	}
	return b.simulated[documented]
}

var (
	listens      = regexp.MustCompile(`(?:--port |--listen \S*:|--fleet [\d.]*:)(\d+)`)
	inBackground = regexp.MustCompile(` &( +#.*)?\n$`)
	placeholder  = regexp.MustCompile(`localhost:%g \d+ \d+|--port \d+|[\w.-]*:\d{4,5}\b|https://\w+\.example|\b(URL|NAME)\b`)
	anyHost      = regexp.MustCompile(`localhost|\d+\.\d+\.\d+\.\d+|://\w`)
)

// redirect gives a statement the sandbox's addresses. If it starts a server, own is that one's.
func (b *sandbox) redirect(where, statement string) (redirected, own string) {
	if anyHost.MatchString(placeholder.ReplaceAllString(statement, "")) {
		b.t.Fatalf("%s has an address that the sandbox cannot replace; add it to placeholder or notRun:\n%s", where, statement)
	}
	statement = strings.ReplaceAll(statement, "--fleet tls://", "--fleet nats://") // a fleet on loopback has no TLS
	if !listens.MatchString(statement) {
		defaults, err := config.Load("")
		b.must(err)
		statement = strings.Replace(statement, "rollout serve", "rollout serve --listen "+defaults.Serve.Listen, 1)
	}
	if m := listens.FindStringSubmatch(statement); m != nil {
		own = freeAddress(b.t)
		b.listening[m[1]] = own
	}
	return placeholder.ReplaceAllStringFunc(statement, func(found string) string {
		switch {
		case found == "NAME":
			return "sim"
		case found == "URL" || strings.HasPrefix(found, "https://"):
			return "http://" + b.server("localhost:8000")
		case strings.HasPrefix(found, "--port"):
			return "--port " + strings.TrimPrefix(own, "127.0.0.1:")
		case strings.Contains(found, "%g"): // seq's format and range
			port := strings.TrimPrefix(b.server("localhost:8000"), "127.0.0.1:")
			return "127.0.0.1:%g " + port + " " + port
		}
		return b.server(found)
	}), own
}

// bash ends, with all that it started, when the test does or after five minutes.
func (b *sandbox) bash(script string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(b.t.Context(), 5*time.Minute)
	b.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, "bash", "-a", "-e", "-o", "pipefail", "-c", script)
	cmd.Dir, cmd.Env, cmd.WaitDelay = b.dir, slices.Clone(b.env), time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

// run requires a statement to succeed or, if it starts a server, to listen.
func (b *sandbox) run(where, statement string) {
	b.t.Helper()
	statement, own := b.redirect(where, statement)
	if own != "" {
		b.background(where, inBackground.ReplaceAllString(statement, "\n"), own)
		return
	}
	variables, began := filepath.Join(b.t.TempDir(), "variables"), time.Now()
	if out, err := b.bash(statement + "(exit $?)\nenv -0 > '" + variables + "'").CombinedOutput(); err != nil {
		b.t.Fatalf("%s: %v\n%s\n%s", where, err, statement, out)
	}
	b.t.Logf("%s ran in %.1f s", where, time.Since(began).Seconds())
	b.env = strings.Split(strings.Trim(contents(variables), "\n\x00"), "\x00")
}

// background stands for a second terminal.
func (b *sandbox) background(where, statement, address string) {
	b.t.Helper()
	p := &process{Cmd: b.bash(statement)}
	p.Stdout, p.Stderr = &p.output, &p.output
	b.must(p.Start())
	var ended atomic.Bool
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := p.Wait(); err != nil && b.t.Context().Err() == nil {
			b.t.Errorf("%s: %v\n%s\n%s", where, err, statement, p)
		}
		ended.Store(true)
	}()
	b.t.Cleanup(func() { <-done })
	await(b.t, where+" to listen", p, func() bool {
		if ended.Load() {
			b.t.Fatalf("%s ended before it listened", where)
		}
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	b.t.Logf("%s listens", where)
}
