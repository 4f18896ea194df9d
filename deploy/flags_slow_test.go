//go:build slow && linux

package deploy

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestEveryFlagThatIsUsedExists(t *testing.T) {
	j, bin := submit(t, "GRPO_STATUS=0"), t.TempDir()
	if out, err := exec.Command("go", "build", "-o", bin+"/", "../cmd/...").CombinedOutput(); err != nil || j.status() != 0 {
		t.Fatalf("%v\n%s", err, out)
	}
	_, commands := manifests(t)
	if commands = append(commands, j.commands()...); len(commands) != 5 {
		t.Fatalf("found the commands %q", commands)
	}
	for _, c := range commands {
		help, err := exec.Command(filepath.Join(bin, c[0]), c[1], "--help").CombinedOutput()
		if err != nil {
			t.Errorf("%s", help)
			continue
		}
		for _, word := range c[2:] {
			flag, _, _ := strings.Cut(word, "=")
			if strings.HasPrefix(flag, "--") && !regexp.MustCompile(`(?m)^ +`+flag+`[ ,]`).Match(help) {
				t.Errorf("%s %s has no flag %s", c[0], c[1], flag)
			}
		}
	}
}
