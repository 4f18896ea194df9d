package tree

import (
	"cmp"
	"time"
)

// Span is a stretch of time with both ends included. The zero value is an
// unknown time, which sorts first and widens nothing.
type Span struct {
	Start time.Time `json:"start,omitzero"`
	End   time.Time `json:"end,omitzero"`
}

// Known reports whether s is any time at all.
func (s Span) Known() bool { return !s.Start.IsZero() }

// Join returns the least span that holds both.
func (s Span) Join(t Span) Span {
	if !s.Known() {
		return t
	}
	if t.Known() && t.Start.Before(s.Start) {
		s.Start = t.Start
	}
	if t.Known() && t.End.After(s.End) {
		s.End = t.End
	}
	return s
}

// Compare orders spans by start, then by end.
func (s Span) Compare(t Span) int { return cmp.Or(s.Start.Compare(t.Start), s.End.Compare(t.End)) }

// Apart reports whether both spans are known and share no moment.
func (s Span) Apart(t Span) bool {
	return s.Known() && t.Known() && (s.End.Before(t.Start) || t.End.Before(s.Start))
}

// String gives the days, or nothing for an unknown time.
func (s Span) String() string {
	from, to := s.Start.Format(time.DateOnly), s.End.Format(time.DateOnly)
	switch {
	case !s.Known():
		return ""
	case from == to:
		return from
	}
	return from + " to " + to
}
