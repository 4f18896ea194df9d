package memsys

import (
	"strings"
	"unicode/utf8"

	"github.com/memroll/memroll/task"
)

// Chunker makes units of documents. Blank documents give none.
type Chunker func([]Document) []Unit

// Units makes a unit of each document.
func Units(documents []Document) (units []Unit) {
	for _, d := range documents {
		units = appendUnit(units, d)
	}
	return units
}

// windowChunks is how many chunks long a document can be and stay whole.
const windowChunks = 8

// Packed joins consecutive turns of a session into chunks of up to size
// characters, each beginning with the last turn of the one before if there is
// room. Any other document stands alone, and a very long one is cut into
// windows that overlap by size.
func Packed(size int) Chunker {
	length := func(d Document) int { return utf8.RuneCountInString(d.Speaker) + utf8.RuneCountInString(d.Text) }
	return func(documents []Document) (units []Unit) {
		var run []Document
		used := 0
		for _, d := range documents {
			n := length(d)
			if len(run) > 0 {
				last := run[len(run)-1]
				together := isTurn(d) && isTurn(last) && d.Session == last.Session
				if !together || used+n > size {
					units, run, used = appendUnit(units, run...), nil, 0
					if together && length(last)+n <= size {
						run, used = append(run, last), length(last)
					}
				}
			}
			if n <= windowChunks*size {
				run, used = append(run, d), used+n
				continue
			}
			text := []rune(d.Text)
			for start := 0; start == 0 || start+size < len(text); start += (windowChunks - 1) * size {
				d.Text = string(text[start:min(start+windowChunks*size, len(text))])
				units = appendUnit(units, d)
			}
		}
		return appendUnit(units, run...)
	}
}

func isTurn(d Document) bool { return d.Speaker != "" || d.Session != 0 }

// appendUnit adds the documents that are not blank as one unit.
func appendUnit(units []Unit, documents ...Document) []Unit {
	var passages []task.Passage
	var sources []Source
	for _, d := range documents {
		if strings.TrimSpace(d.Title+d.Text) != "" {
			passages, sources = append(passages, d.Passage), append(sources, d.Source)
		}
	}
	if len(sources) == 0 {
		return units
	}
	return append(units, Unit{Text: Transcript(passages, "Monday, 2 January 2006, 15:04"), Sources: Union(sources)})
}

// Transcript returns passages as a model reads them, one after another. It
// gives a title, or a time in the layout, only where it changes.
func Transcript(passages []task.Passage, layout string) string {
	var b strings.Builder
	var previous task.Passage
	for i, p := range passages {
		if i > 0 {
			b.WriteByte('\n')
		}
		if p.Title != "" && p.Title != previous.Title {
			b.WriteString(p.Title + "\n")
		}
		if !p.Time.IsZero() && !p.Time.Equal(previous.Time) {
			b.WriteString("[" + p.Time.Format(layout) + "] ")
		}
		if p.Speaker != "" {
			b.WriteString(p.Speaker + ": ")
		}
		b.WriteString(p.Text)
		previous = p
	}
	return b.String()
}
