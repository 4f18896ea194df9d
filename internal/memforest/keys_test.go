package memforest

import (
	"testing"

	"github.com/memroll/memroll/internal/memforest/tree"
	"github.com/memroll/memroll/internal/testenv"
)

func TestNothingIsStoredUnderAGoName(t *testing.T) {
	testenv.WantJSONKeys(t, state{}, cell{}, fact{}, tree.Row{})
}
