package datasets

import "fmt"

// notes gathers what the user should be told, in one line for each kind of
// event however often it happens.
type notes struct {
	kinds []string
	seen  map[string]*occurrences
	last  string // a line about the input as a whole
}

type occurrences struct {
	count int
	first string
}

// maxNotes keeps a file whose every record has a field of its own from
// flooding the terminal.
const maxNotes = 20

// count records one event of a kind, at a place or in a task.
func (n *notes) count(kind string, where any) {
	if n == nil {
		return
	}
	if o := n.seen[kind]; o != nil {
		o.count++
		return
	}
	if n.seen == nil {
		n.seen = map[string]*occurrences{}
	}
	n.kinds = append(n.kinds, kind)
	n.seen[kind] = &occurrences{count: 1, first: fmt.Sprint(where)}
}

// ignored records a field that no reader knows, which is often a misspelling.
func (n *notes) ignored(name string, at place) {
	kind := "ignored the unknown field " + quote(name)
	if n != nil && (n.seen[kind] != nil || len(n.kinds) < maxNotes) {
		n.count(kind, at)
	}
}

func (n *notes) lines() []string {
	var lines []string
	for _, kind := range n.kinds {
		if o := n.seen[kind]; o.count == 1 {
			lines = append(lines, fmt.Sprintf("%s (%s)", kind, o.first))
		} else {
			lines = append(lines, fmt.Sprintf("%s (%d times, first at %s)", kind, o.count, o.first))
		}
	}
	if n.last != "" {
		lines = append(lines, n.last)
	}
	return lines
}
