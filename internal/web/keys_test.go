package web

import (
	"testing"

	"github.com/memroll/memroll/internal/testenv"
)

func TestNothingIsStoredUnderAGoName(t *testing.T) {
	testenv.WantJSONKeys(t, entry{})
}
