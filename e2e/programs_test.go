//go:build slow

package e2e

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/memroll/memroll/internal/testkit/testenv"
)

const (
	smallModel    = "HuggingFaceTB/SmolLM2-135M-Instruct"
	smallEmbedder = "sentence-transformers/all-MiniLM-L6-v2"
)

// bin holds rollout and grpo, built once.
var bin string

func TestMain(m *testing.M) {
	var err error
	if bin, err = os.MkdirTemp("", "memroll-bin"); err != nil {
		panic(err)
	}
	code := 1
	if out, err := exec.Command("go", "build", "-o", bin+"/", "../cmd/...").CombinedOutput(); err != nil {
		fmt.Printf("%v\n%s", err, out)
	} else {
		code = m.Run()
	}
	os.RemoveAll(bin)
	os.Exit(code)
}

// program is rollout, grpo, python or memroll-trainer, with its arguments.
func program(t *testing.T, name string, args ...string) *exec.Cmd {
	switch name {
	case "python":
		name = testenv.Python(t)
	case "memroll-trainer":
		name, args = testenv.Python(t), append([]string{"-m", "memroll_trainer"}, args...)
	default:
		name = filepath.Join(bin, name)
	}
	return exec.CommandContext(t.Context(), name, args...)
}

// run returns the standard output of a program that must succeed.
func run(t *testing.T, name string, args ...string) []byte {
	t.Helper()
	cmd := program(t, name, args...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s%s", name, args, err, out, &stderr)
	}
	return out
}

func decode[T any](t *testing.T, text []byte) (v T) {
	t.Helper()
	if err := json.Unmarshal(text, &v); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return v
}

// serve starts the local server for the length of a test, and returns its URL.
func serve(t *testing.T, args ...string) string {
	t.Helper()
	cmd := program(t, "memroll-trainer", append([]string{"serve", "--port", "0", "--exit-with-stdin"}, args...)...)
	stdin, _ := cmd.StdinPipe()
	t.Cleanup(func() { stdin.Close(); _ = cmd.Wait() })
	url, _ := startServer(t, cmd)
	return url
}

// startServer returns the URL that a program prints as JSON once it listens, and its standard error.
func startServer(t *testing.T, cmd *exec.Cmd) (url string, stderr *testenv.Transcript) {
	t.Helper()
	stderr = &testenv.Transcript{}
	cmd.Stderr = stderr
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	ready, err := bufio.NewReader(stdout).ReadBytes('\n')
	if err != nil {
		t.Fatalf("the server ended: %v\n%s", cmd.Wait(), stderr)
	}
	return decode[struct{ URL string }](t, ready).URL, stderr
}
