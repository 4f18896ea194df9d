package env

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/memroll/memroll/trajectory"
)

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

// firstMarks saves a third of the allocations in BenchmarkEpisode.
var firstMarks = func() (marks [32]string) {
	for i := range marks {
		marks[i] = markOf(i)
	}
	return marks
}()

// A skeleton is a rendered template with gaps for a step's [slots]. The episodes
// of a task share their skeletons, which makes BenchmarkEpisode about 5 times as fast.
type skeleton struct {
	// literals has the text before each gap, and that after the last.
	literals []string
	gaps     []int // the slot of each
	// The shared part ends with the last shared text that no own text precedes.
	sharedPieces int
	sharedText   string // with its marks
}

// A shape is all that a template sees of a step within one task, if nothing was refused.
type shape struct {
	position           position
	triesLeft          int
	scratchpad, query  string // marks
	entries, storeSize int
	changing           changingFields // with marks
}

// skeleton returns that of the step that is due.
func (t *Task) skeleton(at position, v *stepView) (*skeleton, error) {
	templates := t.env.templates
	if len(v.Refused) > 0 || !templates.onlyPrintNumbers {
		return templates.skeleton(at.phase, v)
	}
	key := shape{at, v.TriesLeft, v.Scratchpad, v.Query, len(v.Entries), v.StoreSize, v.changingFields}
	t.mu.Lock()
	defer t.mu.Unlock()
	if known := t.skeletons[key]; known != nil {
		return known, nil
	}
	s, err := templates.skeleton(at.phase, v)
	t.skeletons[key] = s
	return s, err
}

func (t *templates) skeleton(phase trajectory.Phase, v *stepView) (*skeleton, error) {
	text, err := t.render(string(phase), v)
	if err != nil {
		return nil, err
	}
	s, offset, own := &skeleton{}, 0, false
	for i, between := range strings.Split(text, mark) {
		offset += len(between) + len(mark)
		if i%2 == 0 {
			s.literals = append(s.literals, between)
			continue
		}
		n, err := strconv.Atoi(between)
		if err != nil || n < 0 || n >= len(v.slots) || offset > len(text) {
			return nil, fmt.Errorf("template %s writes a NUL byte", phase)
		}
		s.gaps = append(s.gaps, n)
		own = own || !v.slots[n].shared
		if !own {
			s.sharedText, s.sharedPieces = text[:offset], i+1
		}
	}
	return s, nil
}

func (s *skeleton) fill(texts slots) []piece {
	pieces := make([]piece, 0, 2*len(s.gaps)+1)
	for i, n := range s.gaps {
		pieces = append(pieces, piece{text: s.literals[i]}, texts[n].piece)
	}
	return append(pieces, piece{text: s.literals[len(s.gaps)]})
}
