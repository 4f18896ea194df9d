package cups_test

import (
	"testing"

	"github.com/memroll/memroll/env/envtest"
	"github.com/memroll/memroll/env/registry"
	"github.com/memroll/memroll/task"
)

func TestContract(t *testing.T) {
	envtest.Run(t, envtest.Case{
		Environments: registry.Kinds(),
		Task:         task.View{Env: "cups", Fields: []byte(`{"hidden": ["key", "coin"], "ask": [2, 1]}`)},
		Solution:     []string{"<action>next</action>", "<action>next</action>", "<action>coin</action>", "<action>Key</action>"},
		Reward:       1,
	})
}
