package demos

import (
	"regexp"
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/app/eval/diagnose"
	"github.com/memroll/memroll/internal/platform/clip"
	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/task"
)

// A span is a range of bytes in a document's text.
type span struct{ from, to int }

// sentenceEnd matches between two sentences. Its group is the word before a
// full stop, if that is so short and so written that it may be an abbreviation.
var sentenceEnd = regexp.MustCompile(`(\b\p{Lu}\p{Ll}{0,2}\.\s+)|[.!?]["”’)]*\s+\p{Lu}|[。！？]|\n+`)

func sentences(text string) (all []span) {
	from := 0
	for _, m := range sentenceEnd.FindAllStringSubmatchIndex(text, -1) {
		if m[2] >= 0 {
			continue
		}
		to := m[1]
		if space := strings.LastIndexAny(text[m[0]:to], " \t\r\n"); space >= 0 {
			to = m[0] + space + 1
		}
		all = append(all, span{from, to})
		from = to
	}
	return append(all, span{from, len(text)})
}

// keySentence returns the part of a document that a question needs: of the
// sentences that spell an answer, or else of all, the nearest to the question.
func keySentence(d task.Document, q task.Question) span {
	golds, all := goldsOf(q), sentences(d.Text)
	spells := func(s span) bool { return golds.SpeltBy(d.Text[s.from:s.to]) }
	if golds.SpeltBy(d.Text) {
		all = slices.DeleteFunc(all, func(s span) bool { return !spells(s) })
	}
	if len(all) == 0 { // the answer crosses a sentence's end
		return span{0, len(d.Text)}
	}
	// Words of the title say nothing of which sentence it is.
	nearness := func(s span) int { return diagnose.Overlap(q.Text, d.Title+" "+d.Text[s.from:s.to]) }
	return slices.MaxFunc(all, func(a, b span) int { return nearness(a) - nearness(b) })
}

// goldsOf returns the answers that a text could spell.
func goldsOf(q task.Question) diagnose.Golds {
	if q.Unanswerable {
		return nil
	}
	return diagnose.NewGolds(q.Answers)
}

// shownPart returns the part of text that a chunk shows.
func shownPart(text, chunk string) span {
	if strings.Contains(chunk, text) {
		return span{0, len(text)}
	}
	if at := strings.Index(text, chunk); at >= 0 {
		return span{at, at + len(chunk)}
	}
	for n := min(len(text), len(chunk)); n > 0; n-- {
		if strings.HasSuffix(chunk, text[:n]) {
			return span{0, n}
		}
		if strings.HasPrefix(chunk, text[len(text)-n:]) {
			return span{len(text) - n, len(text)}
		}
	}
	return span{}
}

// note returns what to save of a document for a question, in at most limit
// tokens, or "" if the chunk shows none of that. It is all copied from the chunk.
func note(t clip.Tokenizer, d task.Document, q task.Question, chunk string, limit int, withdrawn reward.Withdrawn) string {
	shown := shownPart(d.Text, chunk)
	copyOf := func(s span) string {
		from, to := max(s.from, shown.from), min(s.to, shown.to)
		if from >= to {
			return ""
		}
		return strings.Join(strings.Fields(d.Text[from:to]), " ")
	}
	key := keySentence(d, q)
	text := copyOf(key)
	// An article's first sentence says what the rest is about. A turn of a
	// conversation has no such sentence, and is short.
	fuller, lead := text, sentences(d.Text)[0]
	if d.Speaker != "" {
		fuller = copyOf(shown)
	} else if lead.to <= key.from {
		fuller = strings.TrimSpace(copyOf(lead) + " " + text)
	}
	if t.Count(label(d, q, fuller, chunk)+fuller) <= limit && len(withdrawn.In(fuller)) == 0 {
		text = fuller
	}
	if text == "" {
		return ""
	}
	start := label(d, q, text, chunk)
	if room := limit - t.Count(start); t.Count(text) > room {
		text = excerpt(t, text, goldsOf(q), room)
	}
	if text == "" {
		return ""
	}
	return start + text
}

// label returns what a note needs in order to stand alone, of what the chunk
// shows: the document's title, date and speaker.
func label(d task.Document, q task.Question, text, chunk string) string {
	var names []string
	subject, _, _ := strings.Cut(d.Title, " (")
	golds := goldsOf(q)
	if !strings.Contains(text, subject) || golds.SpeltBy(d.Title) && !golds.SpeltBy(text) {
		names = append(names, d.Title)
	}
	names = slices.DeleteFunc(append(names, date(d), d.Speaker), func(name string) bool {
		return name == "" || !strings.Contains(chunk, name)
	})
	if len(names) == 0 {
		return ""
	}
	return strings.Join(names, ", ") + ": "
}

func date(d task.Document) string {
	if d.Time.IsZero() {
		return ""
	}
	return d.Time.Format("2 January 2006")
}

// excerpt cuts text to limit tokens, around an answer if it spells one.
func excerpt(t clip.Tokenizer, text string, golds diagnose.Golds, limit int) string {
	start, _ := clip.Start(t, text, max(limit, 0))
	if !golds.SpeltBy(start) && limit >= 4 {
		for _, part := range clip.Parts(t, text, limit/4, limit*3/8) {
			if golds.SpeltBy(part) {
				return strings.TrimSpace(part)
			}
		}
	}
	return strings.TrimSpace(start)
}
