package client

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/memroll/memroll/internal/platform/fault"
)

// An Offer is a request with fields that some servers refuse.
type Offer struct {
	Form Form
	// Optional fields are left out for a server that refuses them.
	Optional []string
	// Needed fields are part of the experiment. A refusal of one is an error
	// that names it, and the value to set it to.
	Needed map[string]float64
	// Renamed, unless empty, is a field that some servers know by another name.
	Renamed string
}

// A Form is alike for requests whose fields a server takes or refuses alike.
type Form struct{ Route, Model, Fields string }

// knownFields are what a server has shown that it takes.
type knownFields struct {
	without sync.Map // Form → []string, once a request of that form has passed
	told    sync.Map // field → nothing, once the user knows that it is left out
	probing *semaphore.Weighted
}

func (k *knownFields) of(f Form) (without []string, known bool) {
	stored, known := k.without.Load(f)
	without, _ = stored.([]string)
	return without, known
}

// Negotiate makes o's request. If the first of its form is refused, a probe
// finds the fields at fault. A run makes that request as it starts.
//
// send makes the request without some fields, or with the other name for the
// renamed one. A probe has the same fields around a tiny input.
func Negotiate[T any](ctx context.Context, s *Server, o Offer, send func(without []string, probe bool) (T, error)) (T, error) {
	without, known := s.fields.of(o.Form)
	reply, refusal := send(without, false)
	if !known && refusal == nil {
		s.fields.without.LoadOrStore(o.Form, without)
	}
	if known || !Refused(refusal) {
		return reply, refusal
	}
	without, err := s.learn(ctx, o, refusal, func(without []string) error {
		_, err := send(without, true)
		return err
	})
	if len(without) == 0 {
		return reply, cmp.Or(err, refusal)
	}
	return send(without, false)
}

// learn returns the fields of o that the server refuses, and remembers them.
func (s *Server) learn(ctx context.Context, o Offer, refusal error, send func(without []string) error) ([]string, error) {
	if s.fields.probing.Acquire(ctx, 1) != nil {
		return nil, context.Cause(ctx)
	}
	defer s.fields.probing.Release(1)
	without, known := s.fields.of(o.Form)
	if known {
		return without, nil
	}
	without, found, err := o.probe(send)
	if err != nil || !found {
		return nil, err
	}
	for _, field := range without {
		if neutral, needed := o.Needed[field]; needed {
			return nil, fault.Errorf(fault.Fatal, "%v; the server refuses this %s, so set it to %v", refusal, field, neutral)
		}
	}
	s.fields.without.Store(o.Form, without)
	for _, field := range without {
		if field == o.Renamed {
			continue
		}
		if _, told := s.fields.told.LoadOrStore(field, nil); !told {
			slog.Warn(fmt.Sprintf("%s refuses %s, so requests go without it", s, field))
		}
	}
	return without, nil
}

// probe finds a request that passes, and puts fields back one at a time.
// Servers word a refusal in many ways, so only passing and failing count.
func (o Offer) probe(send func(without []string) error) (without []string, found bool, err error) {
	passes := func(without []string) bool {
		if err != nil {
			return false
		}
		failed := send(without)
		if !Refused(failed) {
			err = failed
		}
		return failed == nil
	}
	if passes(nil) {
		return nil, true, nil
	}
	fields := slices.Concat(slices.Sorted(maps.Keys(o.Needed)), o.Optional)
	without = fields
	if !passes(without) {
		without = append(slices.Clip(fields), o.Renamed)
		if o.Renamed == "" || !passes(without) {
			return nil, false, err
		}
	}
	for _, field := range fields {
		fewer := slices.DeleteFunc(slices.Clone(without), func(f string) bool { return f == field })
		if passes(fewer) {
			without = fewer
		}
	}
	return without, true, err
}

// LeftOut names the fields that the server has refused so far, and now goes without.
func (s *Server) LeftOut() string {
	var fields []string
	for field := range s.fields.told.Range {
		fields = append(fields, field.(string))
	}
	slices.Sort(fields)
	return strings.Join(fields, ", ")
}
