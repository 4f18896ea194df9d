package command_test

import (
	"context"
	"testing"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/reward"
)

func TestOnlyTheAnswerersFlagChoosesThePhase(t *testing.T) {
	phase := func(args ...string) (p reward.Phase, _ error) {
		cmd := &cli.Command{Flags: command.SettingsFlags(command.Sampling), Action: func(_ context.Context, cmd *cli.Command) error {
			c, err := command.Settings(cmd)
			p = c.Reward.Phase
			return err
		}}
		err := cmd.Run(t.Context(), append([]string{"rollout"}, args...))
		return p, err
	}
	if p, err := phase("--answerer", "localhost:1"); p != reward.PhaseRead || err != nil {
		t.Errorf("with the flag: %v, %v", p, err)
	}
	if _, err := phase("--answerer", "localhost:1", "--set", "reward.phase=answer"); !fault.IsInput(err) {
		t.Errorf("with another phase: %v", err)
	}
	t.Setenv("MEMROLL_ANSWERER", "localhost:1")
	if p, err := phase(); p != reward.PhaseAll || err != nil {
		t.Errorf("with the variable: %v, %v", p, err)
	}
}
