package workload

import (
	"math"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/memroll/memroll/task"
)

// Replies are the lengths, in words, of the parts of a reply.
type Replies struct{ Scratchpad, Query, Entry int }

var (
	// Usual is the benchmark's workload.
	Usual = Replies{Scratchpad: 150, Query: 10, Entry: 30}
	// Full overflows the default limits of the scratchpad, the query and the entries shown.
	Full = Replies{Scratchpad: 1600, Query: 220, Entry: 300}
)

const (
	creates = 5
	// A text is stitched from phrases, so that it reads like its source and
	// still differs from every other.
	phraseWords = 5
	// latencySigma puts the 99th percentile at 3.2 times the median.
	latencySigma = 0.5
)

// Words returns the words of some tasks' documents, for replies to be made of.
func Words(tasks ...task.Task) (words []string) {
	for _, t := range tasks {
		for _, d := range t.Documents {
			for word := range strings.FieldsSeq(d.Text) {
				if !strings.Contains(word, "<") {
					words = append(words, word)
				}
			}
		}
	}
	return words
}

// A reply depends on its seed and phase alone, so that every client and layout
// plays the same episodes.
type reply struct {
	text     string
	embedded []string // what the next search needs vectors for
}

// write returns a scratchpad and a Read, and then five Creates while reading,
// or half of the time an answer.
func (r Replies) write(words []string, seed int64, answering bool) (out reply) {
	random := rand.New(rand.NewPCG(uint64(seed), 1))
	var b strings.Builder
	b.Grow(8*(r.Scratchpad+r.Query+creates*r.Entry) + 512)
	action := func(tag string, n int) string {
		b.WriteString("<" + tag + ">")
		start, at := b.Len(), 0
		for i := range n {
			if i%phraseWords == 0 {
				at = random.IntN(len(words) - phraseWords)
			}
			if i > 0 {
				b.WriteByte(' ')
			}
			b.WriteString(words[at+i%phraseWords])
		}
		text := b.String()[start:]
		b.WriteString("</" + tag + ">\n")
		return text
	}
	action("update_scratchpad", r.Scratchpad)
	out.embedded = append(out.embedded, action("read_memory", r.Query))
	if !answering {
		for range creates {
			out.embedded = append(out.embedded, action("create_memory", r.Entry))
		}
	} else if draw := random.IntN(4); draw < 2 {
		b.WriteString("<answer>" + []string{"yes", "no"}[draw] + "</answer>")
	}
	out.text = b.String()
	return out
}

// answering reports whether a prompt offers the action that only the answer phase has.
func answering(prompt string) bool { return strings.Contains(prompt, "<answer>") }

func latency(median time.Duration, seed int64) time.Duration {
	normal := rand.New(rand.NewPCG(uint64(seed), 2)).NormFloat64()
	return time.Duration(float64(median) * math.Exp(latencySigma*normal))
}
