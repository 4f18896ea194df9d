package datasets

import (
	"html"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

const (
	hotpotQA = "hotpotqa"
	twoWiki  = "2wiki"
)

var hotpotID = regexp.MustCompile(`^(5a[0-9a-f]{22}|[0-9a-f]{12}11eb[0-9a-f]{16})$`) // and 2WikiMultiHopQA's

var hotpotLayout = layout{
	matches: func(f *field) bool { return f.has("supporting_facts") || f.has("question") && f.has("context") },
	hint:    `HotpotQA and 2WikiMultiHopQA have "question" and "context"`,
	open: func(d *draft) collector {
		if !d.Web {
			return newPool(d, readHotpot)
		}
		return webTasksOf(func(f *field) example {
			e := readHotpot(f)
			e.skip = "" // a web task needs no evidence among the paragraphs
			return e
		})(d)
	},
	dataset: hotpotQA,
	published: func(f *field) bool {
		id := f.get("_id", "id").label()
		// Some exports have no ids, and keep the authors' other labels.
		labelled := f.has("type") && f.has("supporting_facts") && (f.has("level") || f.has("evidences"))
		return hotpotID.MatchString(id) || id == "" && labelled || f.get("dataset").label() == twoWiki
	},
}

// readHotpot reads HotpotQA, or 2WikiMultiHopQA, which borrowed its layout.
func readHotpot(f *field) example {
	e := example{dataset: hotpotQA, question: readQuestion(f)}
	e.question.Category = f.get("type").label()
	if f.has("evidences") || slices.Contains([]string{"compositional", "inference", "bridge_comparison"}, e.question.Category) {
		e.dataset = twoWiki
	}

	titles, bodies := pairs(f.get("context").unpacked(), "sentences", "content")
	sentences, spaced := make([][]string, len(bodies)), f.has("level")
	for i, body := range bodies {
		if body.absent() {
			body.want("a list of sentences")
		}
		sentences[i] = body.texts()
		spaced = spaced || slices.ContainsFunc(sentences[i], func(s string) bool { return strings.HasPrefix(s, " ") })
	}
	// HotpotQA's sentences carry their own leading spaces; 2Wiki's do not.
	separator := " "
	if spaced && e.dataset == hotpotQA {
		separator = ""
	}
	for i, title := range titles {
		e.paragraphs = append(e.paragraphs, paragraph{title: unescape(title), text: strings.Join(sentences[i], separator)})
	}

	if facts := f.get("supporting_facts"); !facts.absent() {
		supporting, _ := pairs(facts.unpacked(), "sent_id")
		for _, title := range supporting {
			title = unescape(title)
			// Titles that differ only in case can be different articles, so the
			// exact spelling is tried first.
			if !e.support(func(t string) bool { return t == title }) &&
				!e.support(func(t string) bool { return loosely(t) == loosely(title) }) {
				e.skip = "whose evidence is not among its paragraphs, as in HotpotQA's fullwiki files"
			}
		}
	}
	return e
}

// support marks as evidence the paragraphs whose titles match, and reports
// whether there were any.
func (e *example) support(matches func(title string) bool) (found bool) {
	for i, p := range e.paragraphs {
		if matches(p.title) {
			e.paragraphs[i].supporting, found = true, true
		}
	}
	return found
}

func loosely(title string) string {
	return strings.Join(strings.Fields(strings.ToLower(norm.NFKC.String(title))), " ")
}

// pairs reads titles and what goes with each, whether stored as a list of
// pairs, as a list of objects, or as an object of two parallel lists.
func pairs(f *field, key string, otherNames ...string) (titles []string, values []*field) {
	if f.isObject() {
		titles, values = f.get("title").texts(), f.get(key, otherNames...).list()
		if len(titles) != len(values) {
			f.fail("has %d titles but %d of %q", len(titles), len(values), key)
			return nil, nil
		}
		return titles, values
	}
	for _, item := range f.list() {
		if item.isObject() {
			titles, values = append(titles, item.get("title").text()), append(values, item.get(key, otherNames...))
		} else if pair := item.list(); len(pair) == 2 {
			titles, values = append(titles, pair[0].text()), append(values, pair[1])
		} else {
			item.want("a pair that begins with a title")
		}
	}
	return titles, values
}

// entity asks for the semicolon, without which html would also rewrite a title
// such as "Cut&copy".
var entity = regexp.MustCompile(`&#?\w+;`)

// unescape decodes HotpotQA's titles, which have HTML entities where its texts
// and answers do not.
func unescape(title string) string {
	title = strings.TrimSpace(title)
	if !strings.Contains(title, "&") {
		return title
	}
	return entity.ReplaceAllStringFunc(title, html.UnescapeString)
}
