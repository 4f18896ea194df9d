package train

import (
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/runfolder"
)

func TestMemoriesThatOverflowAreNamedAsTheCauseOfNoSignal(t *testing.T) {
	m := runfolder.Metrics{Groups: 2, NoSignalGroups: 2, Trajectories: 8, Steps: 16, Questions: 8, Unanswered: 8, Overflowed: 7}
	if cause := likelyCause(m); !strings.Contains(cause, "7 of 8 trajectories filled the context") {
		t.Error(cause)
	}
}
