package datasets

import (
	"regexp"
	"strings"

	"github.com/memroll/memroll/task"
)

// A layout is one way in which records hold tasks. To read another, declare it
// in a file of its own and add it to [layouts].
type layout struct {
	// matches reports whether an input whose first record is f has this layout.
	matches func(f *field) bool
	// hint tells a user whose file matches no layout how this one is recognised.
	hint string
	open func(*draft) collector

	// dataset names a benchmark that has an official scorer, and published
	// tells that benchmark's own records from a user's in the same layout.
	dataset   string
	published func(f *field) bool
}

// layouts are tried in order, so the more general ones come last.
var layouts = []layout{
	taskFileLayout,
	verlQuestionLayout,
	verlLayout,
	locomoLayout,
	longMemEvalLayout,
	personaMemLayout,
	musiqueLayout,
	hotpotLayout,
	gaiaLayout,
	webWalkerLayout,
	flashRAGLayout,
	aSearcherLayout,
	otherEnvironmentLayout,
}

// detect returns the layout of an input's first record.
func detect(r record, known Environments) (layout, error) {
	f := r.root() // its errors are the reader's to report
	if name, _ := f.get("env").value.(string); known != nil && known.Has(name) {
		return taskFileLayout, nil
	}
	var hints []string
	for _, l := range layouts {
		if l.matches(f) {
			return l, nil
		}
		if l.hint != "" {
			hints = append(hints, l.hint)
		}
	}
	if isPersonaMemContext(f) {
		return layout{}, r.at.errorf("this looks like PersonaMem's shared contexts; name the file of questions beside it, such as questions_32k.csv")
	}
	return layout{}, r.at.errorf("unknown format, with the fields %s; %s", quoteAll(f.keys()), strings.Join(hints, ", "))
}

// isUsersOwn reports whether r only borrows the layout of a benchmark that has
// an official scorer. A record can claim the scorer by naming it in "dataset".
func (l layout) isUsersOwn(r record) bool {
	f := r.root()
	return l.dataset != "" && !l.published(f) && f.get("dataset").label() != l.dataset
}

// unnamed returns t without the benchmark's name that its reader gave it.
func unnamed(t task.Task) task.Task {
	hash, named := strings.CutPrefix(t.ID, t.Dataset+"-")
	if named && contentHash.MatchString(hash) {
		t.ID = "task-" + hash
	}
	t.Dataset = ""
	return t
}

// contentHash matches the end of a [contentID].
var contentHash = regexp.MustCompile(`^[0-9a-f]{16}$`)
