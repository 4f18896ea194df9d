package memforest

import (
	"testing"

	"github.com/memroll/memroll/internal/memory/memforest/tree"
	"github.com/memroll/memroll/internal/testkit/testenv"
)

func TestNothingIsStoredUnderAGoName(t *testing.T) {
	testenv.WantJSONKeys(t, state{}, cell{}, fact{}, tree.Row{})
}
