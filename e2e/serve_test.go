//go:build slow

package e2e

import (
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

// The Python example against the built program and a real model.
func TestServeWithTheExampleClient(t *testing.T) {
	const token = "a-token-for-this-test"
	t.Setenv("MEMROLL_SERVE_TOKEN", token)
	t.Setenv("no_proxy", os.Getenv("no_proxy")+",127.0.0.1")
	policy := serve(t, "--model", smallModel)

	cmd := program(t, "rollout", "serve", "--listen", "0", "--json", "--policy", policy, "--group-size", "2",
		"--set", "sampling.max_tokens=8", "--set", "env.extra_answer_tries=0")
	url, stderr := startServer(t, cmd)
	out := run(t, "python", "../examples/service_client.py", url, strings.TrimSuffix(policy, "/v1"))
	if !regexp.MustCompile(`^group: 4 steps, rewards \[[01]\.0, [01]\.0\]\nepisode: 2 steps, reward [01]\n$`).Match(out) {
		t.Errorf("the example printed %s", out)
	}

	if err := cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	if err := cmd.Wait(); err != nil || strings.Contains(stderr.String(), token) {
		t.Errorf("after SIGTERM: %v\n%s", err, stderr)
	}
}
