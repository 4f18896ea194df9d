package reward_test

import (
	"slices"
	"testing"

	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/task"
)

func TestWithdrawnValuesAreFoundAsWholeWords(t *testing.T) {
	var labels []task.Withdrawal
	for _, values := range [][]string{{"Lima", "利马"}, {"a peanut allergy"}, {"555-0142"}, {"vitamin A"}, {"O'Brien"}, {"1,200"}, {"Don"}, {"e-bike"}} {
		labels = append(labels, task.Withdrawal{Values: values})
	}
	find := reward.NewWithdrawn(labels)
	for want, texts := range map[int][]string{
		-1: {"", "unknown", "Limassol", "sublima", "peanut", "555-01420", "vitamin B", "1,200.5", "I don't know"},
		0:  {"lima", "unknown, not Lima any more", "Lima's port", `{"city":"Lima"}`, "city='Lima'", "Lima-based", "Oslo/Lima", "ＬＩＭＡ", "Li\u200bma", "她住在利马。"},
		1:  {"no peanut allergy", "The Peanut-Allergy", "peanut_allergy"},
		2:  {"call (555) 0142.", "tel:555-0142"},
		3:  {"takes vitamin A daily"},
		4:  {"Dr O’Brien's patient", "obrien"},
		5:  {"$1200", "owes 1,200."},
		7:  {"ebike", "an e bike"},
	} {
		for _, text := range texts {
			got := find.In(text)
			if want < 0 && len(got) > 0 || want >= 0 && !slices.Equal(got, []int{want}) {
				t.Errorf("%q has the withdrawals %v, want %d", text, got, want)
			}
		}
	}
	if got := find.In("Don, Lima", "peanut", "allergy", "Lima"); !slices.Equal(got, []int{0, 6}) {
		t.Errorf("several texts have %v", got)
	}
}
