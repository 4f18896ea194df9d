package env

import "strconv"

// slots are the texts of one step. A template is given a mark for each and the
// texts are put in afterwards, so we know which bytes of a prompt are data,
// and no text can be taken for template syntax or for a mark.
type slots []slot

type slot struct {
	piece
	shared bool // the same for every episode at this position
}

const mark = "\x00"

func (s *slots) shared(text string) string { return s.add(slot{piece{text, true}, true}) }
func (s *slots) own(text string) string    { return s.add(slot{piece{text, true}, false}) }

func (s *slots) add(next slot) string {
	if next.text == "" {
		return "" // so that {{if}} works
	}
	*s = append(*s, next)
	if len(*s) <= len(firstMarks) {
		return firstMarks[len(*s)-1]
	}
	return markOf(len(*s) - 1)
}

func markOf(slot int) string { return mark + strconv.Itoa(slot) + mark }

// firstMarks saves nearly a third of the allocations in BenchmarkEpisode.
var firstMarks = func() (marks [32]string) {
	for i := range marks {
		marks[i] = markOf(i)
	}
	return marks
}()
