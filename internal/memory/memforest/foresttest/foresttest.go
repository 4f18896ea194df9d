// Package foresttest is a scripted model for MemForest's prompts, for tests and
// benchmarks only. It knows nothing but what a prompt shows it.
package foresttest

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/memroll/memroll/task"
)

// Reply makes a fact of each statement, takes facts with the same words for
// one, and ranks by shared words. A summary repeats all of its entries after a
// digest of its prompt, so that any stale or forgotten input shows.
func Reply(prompt string) string {
	has := func(heading string) bool { return strings.Contains(prompt, "\n# "+heading+"\n") }
	switch {
	case has("Question"):
		return "<answer>" + answer(section(prompt, "Question"), prompt) + "</answer>"
	case has("Excerpt"):
		_, excerpt, _ := strings.Cut(prompt, "\n# Excerpt\n")
		excerpt, _, _ = strings.Cut(excerpt, "\n\n# Your JSON")
		return object("facts", extract(excerpt))
	case has("New fact"):
		fresh := words(section(prompt, "New fact"))
		return object("same", 1+slices.IndexFunc(entries(prompt, "Stored facts"), func(e string) bool { return slices.Equal(words(e), fresh) }))
	case has("Subject"):
		return fmt.Sprintf("%.3x %s", sha256.Sum256([]byte(prompt)), strings.Join(entries(prompt, "Entries"), " "))
	case has("Trees"):
		return object("queries", []any{map[string]any{"tree": 1, "query": section(prompt, "To be answered") + " moved lives"}})
	}
	wanted, all := words(section(prompt, "Search")), entries(prompt, "Entries")
	var order, shared []int
	for i, e := range all {
		order, shared = append(order, i+1), append(shared, len(slices.DeleteFunc(words(e), func(w string) bool { return !slices.Contains(wanted, w) })))
	}
	slices.SortStableFunc(order, func(a, b int) int { return shared[b-1] - shared[a-1] })
	return object("order", order)
}

func object(key string, value any) string {
	b, _ := json.Marshal(map[string]any{key: value})
	return string(b)
}

func section(prompt, heading string) string {
	_, text, _ := strings.Cut(prompt, "\n# "+heading+"\n")
	text, _, _ = strings.Cut(text, "\n\n")
	return text
}

func entries(prompt, heading string) (all []string) {
	for line := range strings.Lines(section(prompt, heading)) {
		all = append(all, strings.TrimSpace(strings.TrimLeft(line, "0123456789.")))
	}
	return all
}

// words returns those after any brackets, sorted.
func words(text string) []string {
	if _, rest, ok := strings.Cut(text, "] "); ok {
		text = rest
	}
	all := strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	slices.Sort(all)
	return slices.Compact(all)
}

var (
	turn = regexp.MustCompile(`^(?:\[[^\]]*\] )?(?:(\w+): )?`)
	day  = regexp.MustCompile(`\d{4}-\d\d-\d\d`)
	home = regexp.MustCompile(`(\[[^\]]*\] )?(\w+) (?:lives in|moved to) (\w+)`)
	// The questions that it can answer.
	asked = regexp.MustCompile(`Where (?:does|did) (\w+) live(?: before (\w+)| on (\S+))?\?`)
)

// extract names a statement's domain by its second word, and dates it by a day that it gives.
func extract(excerpt string) []any {
	facts, speaker := []any{}, ""
	for line := range strings.Lines(excerpt) {
		opening := turn.FindStringSubmatch(line)
		if opening[1] != "" {
			speaker = opening[1]
		}
		for _, sentence := range strings.SplitAfter(line[len(opening[0]):], ". ") {
			sentence = strings.TrimSpace(sentence)
			all := strings.Fields(sentence)
			if len(all) < 3 || !strings.HasSuffix(sentence, ".") {
				continue
			}
			facts = append(facts, map[string]any{
				"text": sentence, "speaker": speaker, "role": "event", "from": day.FindString(sentence), "domains": []string{all[1]},
				"entities": slices.DeleteFunc(all, func(w string) bool { return !unicode.IsUpper(rune(w[0])) }),
			})
		}
	}
	return facts
}

// answer orders a person's homes by the first date in the brackets of each.
func answer(question, prompt string) string {
	q := asked.FindStringSubmatch(question)
	if q == nil {
		return ""
	}
	var homes [][2]string
	for _, h := range home.FindAllStringSubmatch(prompt, -1) {
		if since := day.FindString(h[1]); h[2] == q[1] && (q[3] == "" || since <= q[3]) {
			homes = append(homes, [2]string{since, h[3]})
		}
	}
	slices.SortStableFunc(homes, func(a, b [2]string) int { return strings.Compare(a[0], b[0]) })
	if q[2] != "" {
		homes = homes[:max(slices.IndexFunc(homes, func(h [2]string) bool { return h[1] == q[2] }), 0)]
	}
	if len(homes) == 0 {
		return ""
	}
	return homes[len(homes)-1][1]
}

// Moves returns twelve monthly sessions of 2021, each of four turns, in which
// Ada goes from Oslo to Lima, Pune and Miami. She tells of Pune only after Miami.
func Moves() (sessions [][]task.Document) {
	news := map[int]string{1: "Ada lives in Oslo.", 3: "Ada moved to Lima.", 9: "Ada moved to Miami.", 11: "Ada moved to Pune on 2021-06-15."}
	for month := 1; month <= 12; month++ {
		texts := []string{
			fmt.Sprintf("Bo cooked dish%[1]d for lunch. Bo read book%[1]d twice. %s", month, news[month]), "How nice!",
			fmt.Sprintf("Ada painted picture%[1]d at night. Cy ran race%[1]d quickly.", month), fmt.Sprintf("Stretching helps muscle%d recover.", month),
		}
		var turns []task.Document
		for i, text := range texts {
			turns = append(turns, task.Document{
				ID: fmt.Sprintf("t%d.%d", month, i+1), Session: fmt.Sprint("s", month), Speaker: []string{"user", "assistant"}[i%2],
				Time: time.Date(2021, time.Month(month), 5, 9, i, 0, 0, time.UTC), Text: text,
			})
		}
		sessions = append(sessions, turns)
	}
	return sessions
}

// Homes are questions about [Moves], and their answers.
var Homes = [][2]string{
	{"Where does Ada live?", "Miami"},
	{"Where did Ada live before Miami?", "Pune"},
	{"Where did Ada live on 2021-04-20?", "Lima"},
	{"Where did Ada live on 2021-02-01?", "Oslo"},
}
