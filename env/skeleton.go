package env

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/memroll/memroll/trajectory"
)

// A skeleton is a rendered template with gaps for a step's texts and for the
// numbers of its entries. Rendering costs more than all else in an observation,
// so the episodes of a task share their skeletons.
type skeleton struct {
	parts []part
	// The shared part ends with the last shared text that no own text precedes.
	sharedParts int
	sharedText  string // with its marks
}

// A part is a template's text, or a gap.
type part struct {
	text string
	kind partKind
	n    int // the index of the slot or entry
}

type partKind uint8

const (
	literalPart partKind = iota
	slotPart
	numberPart
)

// A shape is all that a template sees of a step within one task, but for its
// entries' numbers and its refusals.
type shape struct {
	position           position
	triesLeft          int
	scratchpad, query  string // marks
	entries, storeSize int
	changing           changingFields // with marks
}

// skeleton returns that of the step that is due.
func (t *Task) skeleton(at position, v *stepView, texts slots) (*skeleton, error) {
	templates, phase := t.env.templates, at.phase
	if len(v.Refused) > 0 || !templates.onlyPrintNumbers || slices.ContainsFunc(v.Entries, func(e numbered) bool { return e.Text == "" }) {
		return templates.skeleton(phase, v, texts)
	}
	key := shape{at, v.TriesLeft, v.Scratchpad, v.Query, len(v.Entries), v.StoreSize, v.changingFields}
	known, ok := t.skeletons.Load(key)
	if !ok {
		general, err := templates.generalSkeleton(phase, *v, texts)
		if err != nil {
			return nil, err
		}
		known, _ = t.skeletons.LoadOrStore(key, general)
	}
	if general := known.(*skeleton); general != nil {
		return general, nil
	}
	return templates.skeleton(phase, v, texts)
}

// skeleton renders a view as it is.
func (t *templates) skeleton(phase trajectory.Phase, v *stepView, texts slots) (*skeleton, error) {
	text, err := t.render(string(phase), v)
	if err != nil {
		return nil, err
	}
	s, offset, own := &skeleton{}, 0, false
	for i, between := range strings.Split(text, mark) {
		offset += len(between) + len(mark)
		if i%2 == 0 {
			s.parts = append(s.parts, part{text: between})
			continue
		}
		n, err := strconv.Atoi(between)
		if err != nil || n < 0 || n >= len(texts) || offset > len(text) {
			return nil, fmt.Errorf("template %s writes a NUL byte", phase)
		}
		s.parts = append(s.parts, part{kind: slotPart, n: n})
		own = own || !texts[n].shared
		if !own {
			s.sharedText, s.sharedParts = text[:offset], len(s.parts)
		}
	}
	return s, nil
}

// generalSkeleton has gaps where v's entry numbers go. It finds them by
// rendering numbers that no prompt has, and returns nil if filling the gaps
// does not give v's own rendering.
func (t *templates) generalSkeleton(phase trajectory.Phase, v stepView, texts slots) (*skeleton, error) {
	own, err := t.skeleton(phase, &v, texts)
	if err != nil || len(v.Entries) == 0 {
		return own, err
	}
	const standIn, standInDigits, standInStart = 1_987_600_000, 10, "19876"
	marked := v
	marked.Entries = slices.Clone(v.Entries)
	for i := range marked.Entries {
		marked.Entries[i].Number = standIn + i
	}
	s, err := t.skeleton(phase, &marked, texts)
	if err != nil || s.sharedText != own.sharedText {
		return nil, err
	}
	parts := slices.Clone(s.parts[:s.sharedParts])
	for _, p := range s.parts[s.sharedParts:] {
		for at := strings.Index(p.text, standInStart); at >= 0; at = strings.Index(p.text, standInStart) {
			end := min(at+standInDigits, len(p.text))
			n, _ := strconv.Atoi(p.text[at:end])
			n -= standIn
			if n < 0 || n >= len(v.Entries) {
				return nil, nil
			}
			parts = append(parts, part{text: p.text[:at]}, part{kind: numberPart, n: n})
			p.text = p.text[end:]
		}
		parts = append(parts, p)
	}
	s.parts = parts
	got, _ := join(s.fill(&v, texts)[s.sharedParts:])
	want, _ := join(own.fill(&v, texts)[own.sharedParts:])
	if got != want {
		return nil, nil
	}
	return s, nil
}

func (s *skeleton) fill(v *stepView, texts slots) []piece {
	pieces := make([]piece, len(s.parts))
	for i, p := range s.parts {
		switch p.kind {
		case literalPart:
			pieces[i].text = p.text
		case slotPart:
			pieces[i] = piece{text: texts[p.n].text, data: true}
		case numberPart:
			pieces[i].text = strconv.Itoa(v.Entries[p.n].Number)
		}
	}
	return pieces
}
