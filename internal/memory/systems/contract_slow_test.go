//go:build slow

package systems_test

import (
	"testing"

	"github.com/memroll/memroll/internal/memory/systems"
)

func TestEachWrapperKeepsTheContractOnEverySystem(t *testing.T) {
	eachSystem(t, systems.Names(), wrappedContract)
}
