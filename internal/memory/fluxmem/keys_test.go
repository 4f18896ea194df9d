package fluxmem

import (
	"testing"

	"github.com/memroll/memroll/internal/testkit/testenv"
)

func TestNothingIsStoredUnderAGoName(t *testing.T) {
	testenv.WantJSONKeys(t, Node{}, Task{}, head{})
}
