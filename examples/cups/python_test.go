package cups_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/app/doctor"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/probe"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv"
)

const module = "env.module=cups.py:Cups"

func TestTheClassPassesDoctor(t *testing.T) {
	t.Setenv("MEMROLL_HOOK_PYTHON", testenv.Python(t))
	c := config.Default()
	testenv.Set(t, &c, module, "tasks.files=tasks.jsonl")
	report := must(doctor.Run(t.Context(), c))
	testenv.Must(t, report.Err)
	for _, check := range report.Checks {
		if check.Status == probe.Warn {
			t.Errorf("%+v", check)
		}
	}
}

func TestTheClassIsTheSameGame(t *testing.T) {
	t.Setenv("MEMROLL_HOOK_PYTHON", testenv.Python(t))
	firstCupOnly := func(c simvllm.Call) string {
		if m := shown.FindStringSubmatch(c.Prompt); m != nil && m[2] != "cup 1" {
			return "<action>next</action>"
		}
		return player(c)
	}
	for name, policy := range map[string]func(simvllm.Call) string{"all cups": player, "the first cup": firstCupOnly} {
		want := must(run(t, configured(t, policy), t.TempDir()))
		got := must(run(t, configured(t, policy, module), t.TempDir()))
		if got.Reward != want.Reward || got.Steps != want.Steps || got.Reward == 0 {
			t.Errorf("remembering %s, in Python: %+v\nin Go: %+v", name, got, want)
		}
	}
	if without := must(run(t, configured(t, player, module, "env.drop=[memory]"), t.TempDir())); without.Reward != 0 {
		t.Errorf("without a memory: %+v", without)
	}
}

func TestNoArrangementIsDealtTwice(t *testing.T) {
	dir := t.TempDir()
	files := []string{filepath.Join(dir, "train.jsonl"), filepath.Join(dir, "held-out.jsonl")}
	if out, err := exec.Command(testenv.Python(t), "deal.py", files[0], files[1]).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	arrangements := map[string]bool{}
	for _, file := range files {
		for line := range strings.Lines(string(must(os.ReadFile(file)))) {
			var task struct{ Hidden []string }
			testenv.Must(t, json.Unmarshal([]byte(line), &task))
			arrangements[strings.Join(task.Hidden, " ")] = true
		}
	}
	if len(arrangements) != 1500 {
		t.Errorf("1,500 tasks have %d arrangements", len(arrangements))
	}
}
