package runfolder

import (
	"testing"

	"github.com/memroll/memroll/internal/testkit/testenv"
)

func TestNothingIsStoredUnderAGoName(t *testing.T) {
	testenv.WantJSONKeys(t, storedManifest{}, asideLine{}, pendingHeader{}, Metrics{}, Control{}, TrainerStatus{})
}
