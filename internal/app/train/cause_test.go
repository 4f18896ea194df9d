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

func TestOnlyRightAnswersCountAsAFullReward(t *testing.T) {
	for _, c := range []struct {
		reward, term float64
		questions    int
		want         string
	}{
		{reward: 0.9, term: -0.1, questions: 8, want: "every reward was full"},
		{reward: 1, term: 0.5, questions: 8, want: "the same reward, 1 on average"},
		{reward: 3, want: "the same reward, 3 on average"},
		{reward: -1, want: "the same reward, -1 on average"},
		{reward: 0, want: "the same reward, 0 on average"},
	} {
		m := runfolder.Metrics{Groups: 2, NoSignalGroups: 2, Trajectories: 8, Steps: 16, Questions: c.questions, Reward: c.reward, Terms: map[string]float64{"term": c.term}}
		if cause := likelyCause(m); !strings.Contains(cause, c.want) {
			t.Errorf("%+v: %s", c, cause)
		}
	}
}
