package memforest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/memforest/tree"
)

// assistantFacts is the most that one cell gives of an assistant's.
const assistantFacts = 4

var roles = []string{"event", "state", "preference", "constraint", "plan", "detail", "reference"}

// extraction is a model's reply.
type extraction struct{ Facts []statement }

type statement struct {
	Text, Speaker, From, To string
	Tags
}

// extract reads each cell that has not been read, and makes a fact of each mention.
func (s *processor) extract(ctx context.Context) error {
	var jobs []job
	byRole := s.sessionsWithUser()
	for _, c := range inOrder(s.cells) {
		if c.Extracted {
			continue
		}
		jobs = append(jobs, func(ctx context.Context) (func(), error) {
			reply, ok, err := ask.JSON(ctx, s.Model, extractCall(s.settings.CellFacts, c.text()), (*extraction).check)
			drafts := c.mentions(reply, s.settings.CellFacts, byRole[c.Session])
			return func() { c.Extracted, c.Unparsed, c.Drafts, s.changed[c.id] = true, !ok, drafts, true }, err
		})
	}
	if err := s.run(ctx, fmt.Sprintf("cells to extract facts from: %d", len(jobs)), jobs); err != nil {
		return err
	}
	for _, c := range inOrder(s.cells) {
		for _, m := range c.Drafts {
			s.store(&fact{id: s.newID(), Mentions: []mention{m}})
			s.changed[c.id] = true
		}
		c.Drafts = nil
	}
	return nil
}

// check refuses facts that all lack a text, which would pass for a cell with none.
func (e *extraction) check() error {
	if len(e.Facts) > 0 && lo.EveryBy(e.Facts, func(x statement) bool { return oneLine(x.Text) == "" }) {
		return errors.New(`each fact needs its "text"`)
	}
	return nil
}

// mentions holds a reply to the limits, whether or not a server held it to the schema.
func (c *cell) mentions(e extraction, most int, byRole bool) (all []mention) {
	assistants := 0
	for _, x := range e.Facts {
		m := mention{Cell: c.id, Text: oneLine(x.Text), Dated: period(x.From, x.To), Said: c.span(), Tags: Tags{
			Role: strings.ToLower(oneLine(x.Role)), Entities: tidy(x.Entities, mostEntities), Topics: tidy(x.Topics, mostTopics),
			Domains: tidy(x.Domains, mostKeys), Attributes: tidy(x.Attributes, mostKeys), Collections: tidy(x.Collections, mostKeys),
		}}
		if m.Text == "" || slices.ContainsFunc(all, func(o mention) bool { return o.Text == m.Text && o.Dated.Compare(m.Dated) == 0 }) {
			continue
		}
		if !slices.Contains(roles, m.Role) {
			m.Role = "detail"
		}
		m.Origin, m.Speaker = c.origin(x.Speaker, byRole)
		if m.Origin == fromAssistant {
			assistants++
			if assistants > assistantFacts {
				continue
			}
		}
		all = append(all, m)
	}
	return all[:min(len(all), most)]
}

// tidy returns the first few distinct tags that are not blank.
func tidy(tags []string, most int) []string {
	lines := lo.Map(tags, func(tag string, _ int) string { return oneLine(tag) })
	return lo.Take(lo.Uniq(lo.Compact(lines)), most)
}

// period reads two dates, each a day, a month or a year, or neither.
func period(from, to string) tree.Span {
	first, last := days(from), days(to)
	if last.Known() && !last.End.Before(first.Start) {
		return tree.Span{Start: cmp.Or(first.Start, last.Start), End: last.End}
	}
	return first
}

var dateParts = regexp.MustCompile(`^(\d{4})(?:$|[-/](\w\w?)\b(?:[-/](\w\w?))?)`)

// days reads as much of a date as makes sense, as models write 2021-03-00 for a
// month. A fact whose date was dropped would pass for one of the day it was said.
func days(date string) tree.Span {
	found := dateParts.FindStringSubmatch(strings.TrimSpace(date))
	if found == nil {
		return tree.Span{}
	}
	for i, form := range []struct {
		layout              string
		years, months, days int
	}{{"2006-1-2", 0, 0, 1}, {"2006-1", 0, 1, 0}, {"2006", 1, 0, 0}} {
		// Models write year 0 or 1 for no date.
		if t, err := time.Parse(form.layout, strings.Join(found[1:len(found)-i], "-")); err == nil && t.Year() > 1 {
			return tree.Span{Start: t, End: t.AddDate(form.years, form.months, form.days-1)}
		}
	}
	return tree.Span{}
}
