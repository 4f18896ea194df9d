package memforest

import (
	"slices"
	"strings"
)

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
		speakers = union(speakers, own)
		if keyOf(claimed) == keyOf(p.Speaker) { // however the model spells it
			key = own
		}
	}
	if len(speakers) == 1 {
		key = speakers[0]
	}
	switch known := slices.Contains(speakers, key); {
	case known && key == fromAssistant:
		return fromAssistant, ""
	case known:
		return fromUser, key
	case key == "both" && len(speakers) > 1:
		return fromBoth, ""
	}
	return fromUnknown, ""
}
