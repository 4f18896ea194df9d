//go:build slow && unix

package e2e

import (
	"regexp"
	"strings"
	"testing"
)

// Each matches a program's name and its arguments.
var (
	inScript   = regexp.MustCompile(`\b(rollout|grpo) ([a-z]+ --(?:.*\\\n)*.*)`)
	inManifest = regexp.MustCompile(`(?s)- name: (rollout|grpo)\n.*? args:(.*?)\n +env`)
)

func TestEveryFlagOfTheDeploymentExists(t *testing.T) {
	t.Parallel()
	calls := append(
		inScript.FindAllStringSubmatch(contents("../deploy/train.sbatch"), -1),
		inManifest.FindAllStringSubmatch(contents("../deploy/kubernetes/*.yaml"), -1)...)
	if len(calls) != 4 {
		t.Fatalf("want a coordinator and a worker each for Slurm and Kubernetes, found %q", calls)
	}
	listMarks := strings.NewReplacer(" - ", " ", "[", " ", "]", " ", ",", " ", `"`, " ")
	for _, call := range calls {
		words := strings.Fields(call[1] + " " + listMarks.Replace(call[2]))
		if err := flagFault(t, words); err != nil {
			t.Errorf("%s: %v", strings.Join(words, " "), err)
		}
	}
}
