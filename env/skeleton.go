package env

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/memroll/memroll/trajectory"
)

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
func (t *Task) skeleton(at position, v *stepView, texts slots) (*skeleton, error) {
	templates := t.env.templates
	if len(v.Refused) > 0 || !templates.onlyPrintNumbers {
		return templates.skeleton(at.phase, v, texts)
	}
	key := shape{at, v.TriesLeft, v.Scratchpad, v.Query, len(v.Entries), v.StoreSize, v.changingFields}
	if known, ok := t.skeletons.Load(key); ok {
		return known.(*skeleton), nil
	}
	s, err := templates.skeleton(at.phase, v, texts)
	if err == nil {
		t.skeletons.Store(key, s)
	}
	return s, err
}

func (t *templates) skeleton(phase trajectory.Phase, v *stepView, texts slots) (*skeleton, error) {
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
		if err != nil || n < 0 || n >= len(texts) || offset > len(text) {
			return nil, fmt.Errorf("template %s writes a NUL byte", phase)
		}
		s.gaps = append(s.gaps, n)
		own = own || !texts[n].shared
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
