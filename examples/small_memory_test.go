package examples_test

import (
	"io"
	"testing"

	"github.com/memroll/memroll/internal/app/doctor"
	"github.com/memroll/memroll/internal/app/sample"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/probe"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv"
	"github.com/memroll/memroll/internal/testkit/testenv/simtest"
)

func withTheReward(t *testing.T) config.Config {
	t.Setenv("MEMROLL_HOOK_PYTHON", testenv.Python(t))
	c := config.Default()
	c.Tasks.Files = []string{scripted.Tasks(t, 0, 2)}
	testenv.Set(t, &c, "reward.function=small_memory.py:reward")
	return c
}

func TestTheRewardPassesDoctor(t *testing.T) {
	report, err := doctor.Run(t.Context(), withTheReward(t))
	testenv.Must(t, err)
	testenv.Must(t, report.Err)
	for _, check := range report.Checks {
		if check.Status == probe.Warn {
			t.Errorf("%+v", check)
		}
	}
}

// The scripted policy stores each of a task's three facts, and answers rightly.
func TestTheRewardChargesForEachEntry(t *testing.T) {
	c := withTheReward(t)
	_, server := simtest.Serve(t, simvllm.Options{Policy: scripted.Retriever})
	c.Policy.URLs, c.Policy.Tokenizer = []string{server.URL}, tokenizertest.Dir(t)
	s, err := sample.Run(t.Context(), c, t.TempDir(), progress.NewDisplay(io.Discard))
	testenv.Must(t, err)
	if s.Terms["answer"] != 1 || s.Terms["entries"] != -0.75 || s.Reward != 0.25 {
		t.Errorf("%+v", s)
	}
}
