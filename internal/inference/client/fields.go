package client

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/memroll/memroll/internal/platform/fault"
)

// An offer is a request with fields that some servers refuse.
type offer struct {
	form form
	// optional fields are left out for a server that refuses them.
	optional []string
	// needed fields are part of the experiment. A refusal of one is an error that names it.
	needed []string
	// renamed, unless empty, is a field that some servers know by another name.
	renamed string
	// send makes the request without some fields, or with the other name for
	// the renamed one. A probe has the same fields around a tiny input.
	send func(without []string, probe bool) error
}

// A form is alike for requests whose fields a server takes or refuses alike.
type form struct{ route, model, fields string }

// terms are what a server has shown that it takes.
type terms struct {
	without sync.Map // form → []string, once a request of that form has passed
	told    sync.Map // field → nothing, once the user knows that it is left out
	probing *semaphore.Weighted
}

func (t *terms) of(f form) (without []string, known bool) {
	stored, known := t.without.Load(f)
	without, _ = stored.([]string)
	return without, known
}

// negotiate sends o. If the first request of its form is refused, a probe
// finds the fields at fault. A run makes that request as it starts.
func (s *Server) negotiate(ctx context.Context, o offer) error {
	without, known := s.terms.of(o.form)
	refusal := o.send(without, false)
	if !known && refusal == nil {
		s.terms.without.LoadOrStore(o.form, without)
	}
	if known || !refused(refusal) {
		return refusal
	}
	without, err := s.learn(ctx, o, refusal)
	if err != nil {
		return err
	}
	if len(without) == 0 {
		return refusal
	}
	return o.send(without, false)
}

// learn returns the fields of o that the server refuses, and remembers them.
func (s *Server) learn(ctx context.Context, o offer, refusal error) ([]string, error) {
	if s.terms.probing.Acquire(ctx, 1) != nil {
		return nil, context.Cause(ctx)
	}
	defer s.terms.probing.Release(1)
	without, known := s.terms.of(o.form)
	if known {
		return without, nil
	}
	without, found, err := o.probe()
	if err != nil || !found {
		return nil, err
	}
	for _, field := range without {
		if slices.Contains(o.needed, field) {
			return nil, failure(fault.Fatal, "%v; the server refuses this %s, so set it to %v", refusal, field, neutralOf(field))
		}
	}
	s.terms.without.Store(o.form, without)
	for _, field := range without {
		if field == o.renamed {
			continue
		}
		if _, told := s.terms.told.LoadOrStore(field, nil); !told {
			slog.Warn(fmt.Sprintf("%s refuses %s, so requests go without it", s, field))
		}
	}
	return without, nil
}

// probe finds a request that passes, and puts fields back one at a time.
// Servers word a refusal in many ways, so only passing and failing count.
func (o offer) probe() (without []string, found bool, err error) {
	passes := func(without []string) bool {
		if err != nil {
			return false
		}
		failed := o.send(without, true)
		if !refused(failed) {
			err = failed
		}
		return failed == nil
	}
	if passes(nil) {
		return nil, true, nil
	}
	fields := slices.Concat(o.needed, o.optional)
	without = fields
	if !passes(without) {
		without = append(slices.Clip(fields), o.renamed)
		if o.renamed == "" || !passes(without) {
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

// refused reports whether the server itself turned a request down.
func refused(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Kind == fault.Isolated && e.Status >= http.StatusBadRequest
}

// LeftOut names the fields that the server has refused so far, and now goes without.
func (s *Server) LeftOut() string {
	var fields []string
	for field := range s.terms.told.Range {
		fields = append(fields, field.(string))
	}
	slices.Sort(fields)
	return strings.Join(fields, ", ")
}
