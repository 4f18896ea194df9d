package eval

import (
	"testing"

	"github.com/memroll/memroll/internal/testkit/testenv"
)

func TestNothingIsStoredUnderAGoName(t *testing.T) {
	testenv.WantJSONKeys(t, journalLine[Memory]{}, Answer{}, verdict{}, buildTime{}, Result{}, Question{}, Summary{})
}
