package memforest

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// An entity gets a tree at this many facts, from this many sessions.
const (
	entityFacts    = 3
	entitySessions = 2
)

// standing is how a fact names an entity, from least to most.
type standing int

const (
	common standing = iota
	proper
	speaker
)

// keyOf lower-cases a name in any script, and joins its words with underscores.
func keyOf(name string) string {
	return strings.Join(strings.FieldsFunc(strings.ToLower(norm.NFKC.String(name)), func(r rune) bool {
		return !unicode.In(r, unicode.Letter, unicode.Number, unicode.Mark)
	}), "_")
}

var (
	roleName = regexp.MustCompile(`^(the_)?(user|human|assistant|ai|bot|system|speaker|i|me|you|we|he|she|they|it)$`)
	// timeOrNumber matches a key of nothing but numbers and the words of dates.
	timeOrNumber = regexp.MustCompile(`^((\pN+(st|nd|rd|th|s|am|pm|年|月|日)?)+_|(` +
		`jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|nov(ember)?|dec(ember)?|` +
		`(mon|tues|wednes|thurs|fri|satur|sun|to|yester)day|tomorrow|tonight|last|next|this|the|of|ago|am|pm|(day|week|weekend|month|year)s?)_)+$`)
	// givenName matches the months that people are named after, with any word beside them that makes them a date.
	givenName = regexp.MustCompile(`(?:\b(?i:in|since|until|till|during|last|next|this|every|early|mid|late)[ -]|\b\d\d?(?:st|nd|rd|th)? (?:of )?)?` +
		`\b(Jan|April|May|June?|August)\b(?: \d)?`)
)

// isPerson reports whether a sentence uses a month's name other than as a date.
func isPerson(key, sentence string) bool {
	return slices.ContainsFunc(givenName.FindAllStringSubmatch(sentence, -1), func(m []string) bool { return m[0] == m[1] && keyOf(m[1]) == key })
}

// entityOf returns the key and standing of a name in a sentence, unless it names no entity.
func entityOf(name, sentence string) (key string, s standing, ok bool) {
	key = keyOf(name)
	words := strings.Count(key, "_") + 1
	if key == "" || words > 8 || utf8.RuneCountInString(key) > 64 || roleName.MatchString(key) || timeOrNumber.MatchString(key+"_") && !isPerson(key, sentence) {
		return "", common, false
	}
	// A script without capitals cannot mark a name, so all of its names count.
	if words > 1 || strings.ContainsFunc(name, func(r rune) bool { return unicode.In(r, unicode.Upper, unicode.Digit, unicode.Lo) }) {
		s = proper
	}
	return key, s, true
}

// names returns the entities that a fact names, and those who said it.
func (x *fact) names() map[string]standing {
	names := map[string]standing{}
	for _, m := range x.Mentions {
		for _, name := range m.Entities {
			if key, s, ok := entityOf(name, m.Text); ok {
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
			f.entities[key] = map[int]standing{}
		}
		f.entities[key][x.id], f.unreviewed[key] = s, true
	}
}

func (f *Forest) unindex(x *fact, key string) {
	if delete(f.entities[key], x.id); len(f.entities[key]) == 0 {
		delete(f.entities, key)
	}
	if s := f.named[name{entity, key}]; s != nil {
		f.take(s, x.id)
	}
	f.unreviewed[key] = true
}

// standing returns the highest that any fact gives an entity.
func (f *Forest) standing(key string) (highest standing) {
	for _, s := range f.entities[key] {
		if highest = max(highest, s); highest == speaker {
			break
		}
	}
	return highest
}

// deservesTree depends on the facts alone, and not on the order in which they came.
func (f *Forest) deservesTree(key string) bool {
	if s := f.standing(key); s != proper || len(f.entities[key]) < entityFacts {
		return s == speaker
	}
	sessions := map[string]bool{}
	for id := range f.entities[key] {
		for _, m := range f.facts[id].Mentions {
			if sessions[f.cells[m.Cell].Session] = true; len(sessions) >= entitySessions {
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
		s := f.named[name{entity, key}]
		if !f.deservesTree(key) {
			if s != nil {
				f.dropScope(s)
			}
			continue
		}
		if s == nil {
			s = f.newScope(name{entity, key})
		}
		for _, id := range slices.Sorted(maps.Keys(f.entities[key])) {
			if !s.Has(id) {
				s.Put(id, f.facts[id].span())
			}
		}
	}
	clear(f.unreviewed)
}
