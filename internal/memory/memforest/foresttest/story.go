package foresttest

import (
	"fmt"
	"time"

	"github.com/memroll/memroll/task"
)

// Moves returns twelve monthly sessions of 2021, each of four turns, in which
// Ada goes from Oslo to Lima, Pune and Miami. She tells of Pune only after Miami.
func Moves() (sessions [][]task.Document) {
	news := map[int]string{1: "Ada lives in Oslo.", 3: "Ada moved to Lima.", 9: "Ada moved to Miami.", 11: "Ada moved to Pune on 2021-06-15."}
	for month := 1; month <= 12; month++ {
		texts := []string{
			fmt.Sprintf("Bo cooked dish%[1]d for lunch. Bo read book%[1]d twice. %s", month, news[month]), "How nice!",
			fmt.Sprintf("Ada painted picture%[1]d at night. Cy ran race%[1]d quickly.", month), fmt.Sprintf("Stretching helps muscle%d recover.", month),
		}
		var turns []task.Document
		for i, text := range texts {
			turns = append(turns, task.Document{
				ID: fmt.Sprintf("t%d.%d", month, i+1), Session: fmt.Sprint("s", month), Speaker: []string{"user", "assistant"}[i%2],
				Time: time.Date(2021, time.Month(month), 5, 9, i, 0, 0, time.UTC), Text: text,
			})
		}
		sessions = append(sessions, turns)
	}
	return sessions
}

// Homes are questions about [Moves], and their answers.
var Homes = [][2]string{
	{"Where does Ada live?", "Miami"},
	{"Where did Ada live before Miami?", "Pune"},
	{"Where did Ada live on 2021-04-20?", "Lima"},
	{"Where did Ada live on 2021-02-01?", "Oslo"},
}
