package runfolder

import (
	"testing"

	"github.com/memroll/memroll/internal/testenv"
)

func TestNothingIsStoredUnderAGoName(t *testing.T) {
	testenv.WantJSONKeys(t, storedManifest{}, asideLine{}, pendingHeader{}, taskLine{}, Metrics{}, Control{}, TrainerStatus{})
}
