package datasets

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// The names of fields, in lower case, by what they hold.
var (
	goldName = regexp.MustCompile(`^(ground.?truths?|gt|golds?|references?|targets?|expected|ideal|truth|answers)$|` +
		`^(gold(en)?|ground.?truth|gt|ref(erence)?|expected|correct|true|ideal|target|actual|human).?(answers?|outputs?|responses?)$`)
	documentsName = regexp.MustCompile(`(^|[_ -])(contexts?|ctxs?|passages?|paragraphs?|documents?|docs?|articles?|chunks?|snippets?|story|haystack)$`)
	// textName is a field that holds documents if it has a few words, and a label otherwise.
	textName = regexp.MustCompile(`(contexts?|passages?|documents?|texts?|contents?|body|evidences?|facts?|knowledge|background|results|` +
		`history|messages|conversations?|dialog(ue)?s?|transcripts?|sessions?|memor(y|ies))$`)
	choicesName = regexp.MustCompile(`^(choices|options|(choice|option)_?[a1])$`)
	// remarkName is a field that is about the question or its answer.
	remarkName = regexp.MustCompile(`question|(query|queries)$|answer|explanation|rationale|reasoning|solution|comment|annotat|` +
		`^(notes?|category|topic|title|type|golden_path|canary)$`)
)

// checkGold fails if a record has a plain "answer" beside a field that claims to be the
// gold. In a file of results, such as RAGAS's, the plain one is a model's reply.
func checkGold(answer *field) {
	record := answer.parent
	if !strings.HasPrefix(strings.ToLower(answer.key), "answer") {
		return
	}
	for _, key := range record.keys() {
		if key == answer.key || !goldName.MatchString(strings.ToLower(key)) {
			continue
		}
		other := slices.DeleteFunc(textsIn(record.get(key).unpacked().value), isLink)
		agrees := func(a string) bool { return slices.Contains(other, strings.TrimSpace(a)) }
		if len(other) > 0 && !slices.ContainsFunc(answer.answers(), agrees) {
			record.get(key).fail("differs from %s, which may be a model's reply; keep only the gold, as %s", quote(answer.key), quote(answer.key))
		}
	}
}

// checkNoChoices fails if a record has options beside its question. Without
// them the gold, a letter or a position, would mean nothing.
func checkNoChoices(record *field) {
	for _, key := range record.keys() {
		if choicesName.MatchString(strings.ToLower(key)) && len(textsIn(record.get(key).unpacked().value)) > 0 {
			record.get(key).fail("holds choices, which the question would lose; write them into the question's text, and remove the field")
		}
	}
}

// checkNoDocuments fails if a record that is to become a web task has documents,
// which the task would lose. read names the fields that are known to hold none.
func checkNoDocuments(f *field, read ...string) {
	for _, key := range f.keys() {
		value, name := f.get(key), strings.ToLower(key)
		switch {
		case slices.Contains(read, key):
		case key == "metadata" && (f.has("golden_answers") || f.has("reward_model")):
			// FlashRAG, and Search-R1 after it, keep there the annotations of the set
			// that a question came from. Finding those paragraphs is the task.
			if slices.ContainsFunc(textsIn(value.value), isProse) {
				f.note(`made a web task, and left out the text under "metadata"`)
			}
		case documentsName.MatchString(name) && slices.ContainsFunc(textsIn(value.value), hasWords):
			failDocuments(value)
		case remarkName.MatchString(name):
		case textName.MatchString(name) && slices.ContainsFunc(textsIn(value.value), isPhrase):
			failDocuments(value)
		case value.unpacked().isObject():
			checkNoDocuments(value)
		case slices.ContainsFunc(textsIn(value.value), isProse):
			failDocuments(value)
		}
	}
}

func failDocuments(f *field) {
	f.fail("seems to hold documents, which a web task would lose; put them under \"documents\" in a task file, " +
		"or leave them out with `rollout data build --web`")
}

// textsIn returns the texts and numbers anywhere in a value, trimmed, but for blank ones.
func textsIn(value any) (texts []string) {
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			texts = append(texts, textsIn(item)...)
		}
	case map[string]any:
		for _, item := range v {
			texts = append(texts, textsIn(item)...)
		}
	default:
		for _, text := range (&field{value: v, record: &record{}}).answers() {
			if !blank(text) {
				texts = append(texts, strings.TrimSpace(text))
			}
		}
	}
	return texts
}

func isLink(s string) bool {
	return strings.HasPrefix(s, "http://") || strings.HasPrefix(s, "https://")
}

// hasWords reports whether s has letters, and is more than a link.
func hasWords(s string) bool {
	return strings.ContainsFunc(s, unicode.IsLetter) && (!isLink(s) || countWords(s, 2) > 1)
}

func isPhrase(s string) bool { return countWords(s, 3) == 3 }

// isProse tells a sentence, or something longer, from a label or a URL.
func isProse(s string) bool {
	words := countWords(s, 8)
	return words == 8 || words >= 4 && strings.TrimRight(s, ".!。！") != s
}

// word takes each character of a script without spaces for a word.
var word = regexp.MustCompile(`https?://\S+|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|[^\s\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]+`)

func countWords(s string, most int) int { return len(word.FindAllStringIndex(s, most)) }
