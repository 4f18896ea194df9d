package release

import (
	"fmt"
	"os"
	"testing"

	"github.com/memroll/memroll/internal/app/audit"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/runfolder/runtest"
	"github.com/memroll/memroll/internal/testkit/testenv"
)

func TestItsRunsAreScoredAgainByAFunction(t *testing.T) {
	enter(t, "train.yaml")
	code := `def reward(t): return {"entries": len(t["memory"]), "steps": len(t["steps"])}`
	if err := os.WriteFile("mine.py", []byte(code), 0o600); err != nil {
		t.Fatal(err)
	}
	for dir, batches := range map[string]int{"train": 2, "web": 1} {
		o := audit.ScoreOptions{Config: new(config.Default()), Given: []string{"reward.function", "reward.terms"}, Out: dir + "-again"}
		testenv.Set(t, o.Config, "reward.function=mine.py:reward", "reward.terms=memory_size=1")
		if _, err := audit.Score(t.Context(), dir, o); err != nil {
			t.Fatal(err)
		}
		verify(t, o.Out, batches, 0)
		for _, g := range runtest.Groups(t, o.Out) {
			for _, m := range g.Members {
				want := fmt.Sprintf("map[entries:%d steps:%d]", m.Steps[len(m.Steps)-1].StoreSize, len(m.Steps))
				if got := fmt.Sprint(m.Details.Function); got != want {
					t.Errorf("%s, %s: %s, want %s", dir, g.ID, got, want)
				}
			}
		}
	}
}
