//go:build slow

package weights_test

import (
	"testing"

	"github.com/memroll/memroll/internal/testkit/simvllm"
)

func TestAFaultAtAnyCallOfALoadSpoilsNoReply(t *testing.T) {
	t.Run("a lost reply", func(t *testing.T) { failEachCall(t, simvllm.Reset, 1, false) })
	t.Run("errors", func(t *testing.T) { failEachCall(t, simvllm.Status500, 2, false) })
	t.Run("a hang", func(t *testing.T) { failEachCall(t, simvllm.Hang, 1, false) })
	t.Run("errors, from sleep", func(t *testing.T) { failEachCall(t, simvllm.Status500, 2, true) })
	t.Run("a restart, from sleep", func(t *testing.T) { failEachCall(t, restart, 1, true) })
}
