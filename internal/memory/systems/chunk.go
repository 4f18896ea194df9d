package systems

import (
	"strings"
	"unicode/utf8"

	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/task"
)

// chunker makes units of documents. Blank documents give none.
type chunker func([]memsys.Document) []memsys.Unit

// whole makes a unit of each document.
func whole(documents []memsys.Document) (units []memsys.Unit) {
	for _, d := range documents {
		units = appendUnit(units, d)
	}
	return units
}

// windowChunks is how many chunks long a document can be and stay whole.
const windowChunks = 8

// packed joins consecutive turns of a session into chunks of up to size
// characters, each beginning with the last turn of the one before if there is
// room. Any other document stands alone, and a very long one is cut into
// windows that overlap by size.
func packed(size int) chunker {
	length := func(d memsys.Document) int { return utf8.RuneCountInString(d.Speaker) + utf8.RuneCountInString(d.Text) }
	return func(documents []memsys.Document) (units []memsys.Unit) {
		var run []memsys.Document
		used := 0
		for _, d := range documents {
			n := length(d)
			if len(run) > 0 {
				last := run[len(run)-1]
				if together := isTurn(d) && isTurn(last) && d.Session == last.Session; !together || used+n > size {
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

func isTurn(d memsys.Document) bool { return d.Speaker != "" || d.Session != 0 }

// appendUnit adds the documents that are not blank as one unit.
func appendUnit(units []memsys.Unit, documents ...memsys.Document) []memsys.Unit {
	var passages []task.Passage
	var sources []memsys.Source
	for _, d := range documents {
		if strings.TrimSpace(d.Title+d.Text) != "" {
			passages, sources = append(passages, d.Passage), append(sources, d.Source)
		}
	}
	if len(sources) == 0 {
		return units
	}
	return append(units, memsys.Unit{Text: memsys.Transcript(passages, "Monday, 2 January 2006, 15:04"), Sources: sorted(sources)})
}
