package memforest

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/samber/lo"
	"golang.org/x/text/unicode/norm"
)

// An entity gets a tree at this many facts, from this many sessions.
const (
	entityFacts    = 3
	entitySessions = 2
)

// prominence is how a fact names an entity, from least to most.
type prominence int

const (
	common prominence = iota
	proper
	speaker
)

// keyOf lower-cases a name in any script, and joins its words with underscores.
func keyOf(name string) string {
	return strings.Join(strings.FieldsFunc(strings.ToLower(norm.NFKC.String(name)), func(r rune) bool {
		return !unicode.In(r, unicode.Letter, unicode.Number, unicode.Mark)
	}), "_")
}

const (
	months   = `jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|nov(ember)?|dec(ember)?`
	weekdays = `(mon|tues|wednes|thurs|fri|satur|sun)day`
)

var (
	roleName = regexp.MustCompile(`^(the_)?(user|human|assistant)$`)
	// vagueName matches the pronouns and general words that are also someone's name.
	vagueName = regexp.MustCompile(`^(the_)?(ai|bot|system|speaker|i|me|you|we|he|she|they|it)$`)
	// timeOrNumber matches a key of nothing but numbers and the words of dates.
	timeOrNumber = regexp.MustCompile(`^((\pN+(st|nd|rd|th|s|am|pm|年|月|日)?)+_|(` + months + `|` + weekdays +
		`|(to|yester)day|tomorrow|tonight|last|next|this|the|of|ago|am|pm|(day|week|weekend|month|year)s?)_)+$`)
	// calendarName matches a key that can be a person's as well as a date.
	calendarName = regexp.MustCompile(`^(` + months + `|` + weekdays + `)$`)
	// monthUse matches a month's name, with any word beside it that suggests a date.
	monthUse = regexp.MustCompile(`(?i)(?:\b(?:in|since|until|till|during|last|next|this|every|early|mid|late)[ -]|\b\d\d?(?:st|nd|rd|th)? (?:of )?)?` +
		`\b(` + months + `)\b(?: \d)?`)
)

// calendarProminence weighs a name such as May or Sunday. Words cannot tell "left
// in May" from "confided in May", so such a use is common: it earns no tree, and
// is in that of a person who has one. The fact's own dates can rule it out.
func calendarProminence(key string, m mention) (s prominence, ok bool) {
	bare := func(use []string) bool { return use[0] == use[1] && keyOf(use[1]) == key && use[1] != key }
	if slices.ContainsFunc(monthUse.FindAllStringSubmatch(m.Text, -1), bare) {
		return proper, true
	}
	dates := strings.ToLower(m.Dated.Start.Format("January Monday ") + m.Dated.End.Format("January Monday"))
	return common, !m.Dated.Known() || !strings.Contains(dates, key)
}

// entityOf returns the key and prominence of a name in a mention, unless it names no entity.
func entityOf(name string, m mention) (key string, s prominence, ok bool) {
	key = keyOf(name)
	words := strings.Count(key, "_") + 1
	switch {
	case calendarName.MatchString(key):
		s, ok = calendarProminence(key, m)
		return key, s, ok
	case key == "" || words > 8 || utf8.RuneCountInString(key) > 64 || roleName.MatchString(key) || timeOrNumber.MatchString(key+"_"):
		return "", common, false
	case vagueName.MatchString(key) && (key != "ai" || !writtenAsName(name)):
		return key, common, writtenAsName(name)
	case words > 1 || strings.ContainsFunc(name, func(r rune) bool { return unicode.In(r, unicode.Upper, unicode.Digit, unicode.Lo) }):
		// A script without capitals cannot mark a name, so all of its names count.
		return key, proper, true
	}
	return key, common, true
}

// names returns the entities that a fact names, and those who said it.
func (x *fact) names() map[string]prominence {
	names := map[string]prominence{}
	for _, m := range x.Mentions {
		for _, name := range m.Entities {
			if key, s, ok := entityOf(name, m); ok {
				names[key] = max(names[key], s)
			}
		}
		if m.Speaker != "" {
			names[m.Speaker] = speaker
		}
	}
	return names
}

func (f *Forest) index(x *fact) {
	for key, s := range x.names() {
		if f.entities[key] == nil {
			f.entities[key] = map[int]prominence{}
		}
		f.entities[key][x.id], f.unreviewed[key] = s, true
	}
}

func (f *Forest) unindex(x *fact, key string) {
	delete(f.entities[key], x.id)
	if len(f.entities[key]) == 0 {
		delete(f.entities, key)
	}
	if s := f.named[name{entity, key}]; s != nil {
		f.take(s, x.id)
	}
	f.unreviewed[key] = true
}

// prominence returns the highest that any fact gives an entity.
func (f *Forest) prominence(key string) (highest prominence) {
	for _, s := range f.entities[key] {
		highest = max(highest, s)
		if highest == speaker {
			break
		}
	}
	return highest
}

// deservesTree depends on the facts alone, and not on the order in which they came.
func (f *Forest) deservesTree(key string) bool {
	s := f.prominence(key)
	if s != proper || len(f.entities[key]) < entityFacts {
		return s == speaker
	}
	sessions := map[string]bool{}
	for id := range f.entities[key] {
		for _, m := range f.facts[id].Mentions {
			sessions[f.cells[m.Cell].Session] = true
			if len(sessions) >= entitySessions {
				return true
			}
		}
	}
	return false
}

// review gives each entity that deserves one a tree with all of its facts, and
// drops the trees of the others.
func (f *Forest) review() {
	for _, key := range slices.Sorted(maps.Keys(f.unreviewed)) {
		if !f.deservesTree(key) {
			if s := f.named[name{entity, key}]; s != nil {
				f.dropScope(s)
			}
			continue
		}
		s := f.scopeNamed(name{entity, key})
		for _, id := range slices.Sorted(maps.Keys(f.entities[key])) {
			if !s.Has(id) {
				s.Put(id, f.facts[id].span())
			}
		}
	}
	clear(f.unreviewed)
}

// speakerKey returns fromUser or fromAssistant for a label that gives a role,
// and a name's entity key. An assistant's facts are limited and get no tree, so
// a label that could be a name is a role only where the data says so: its
// session labels speakers by role, and it is not written as a name is.
func speakerKey(label string, byRole bool) string {
	key := keyOf(label)
	switch key {
	case "human", "the_user":
		return fromUser
	case "the_assistant":
		return fromAssistant
	case "ai", "bot", "gpt", "system", "tool":
		if byRole && !writtenAsName(label) {
			return fromAssistant
		}
	}
	return key
}

// writtenAsName tells Ai from AI and ai.
func writtenAsName(word string) bool {
	return word != strings.ToLower(word) && word != strings.ToUpper(word)
}

// sessionsWithUser returns the sessions that label their speakers by role.
func (f *Forest) sessionsWithUser() map[string]bool {
	found := map[string]bool{}
	for _, c := range f.cells {
		found[c.Session] = found[c.Session] ||
			slices.ContainsFunc(c.Pieces, func(p piece) bool { return speakerKey(p.Speaker, false) == fromUser })
	}
	return found
}

// origin returns who a statement came from, and a user's entity key. The
// model's word counts only if it names one of the cell's several speakers.
func (c *cell) origin(claimed string, byRole bool) (origin, key string) {
	var speakers []string
	key = speakerKey(claimed, byRole)
	for _, p := range c.Pieces {
		own := speakerKey(p.Speaker, byRole)
		if own == "" {
			continue
		}
		speakers = lo.Union(speakers, []string{own})
		if keyOf(claimed) == keyOf(p.Speaker) { // however the model spells it
			key = own
		}
	}
	if len(speakers) == 1 {
		key = speakers[0]
	}
	known := slices.Contains(speakers, key)
	switch {
	case known && key == fromAssistant:
		return fromAssistant, ""
	case known:
		return fromUser, key
	case key == "both" && len(speakers) > 1:
		return fromBoth, ""
	}
	return fromUnknown, ""
}
