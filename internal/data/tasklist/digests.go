package tasklist

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/memroll/memroll/task"
)

// Digests returns what can be stored in place of a training task, so that [Seen]
// can later find an overlap with it: a digest of each question, and of each
// part of a conversation.
func Digests(t task.Task) (questions, parts []string) {
	if !task.BuiltIn(t.Env) {
		return []string{ownDigest(t)}, nil
	}
	for _, q := range t.Questions {
		questions = append(questions, questionDigests(t, q)...)
	}
	for _, digests := range partsOf(t) {
		parts = slices.AppendSeq(parts, maps.Keys(digests))
	}
	slices.Sort(parts)
	return questions, parts
}

// fileNumber is what a [List] of several files puts before an id.
var fileNumber = regexp.MustCompile(`^\d+/`)

// ownDigest is for a task of an environment that is not built in. Any of what
// that is given may decide the episode, so two tasks are one only if all agrees.
// Beside a seed, though, the id is taken for a mere name.
func ownDigest(t task.Task) string {
	var fields map[string]any
	d := json.NewDecoder(bytes.NewReader(t.Fields))
	d.UseNumber()
	_ = d.Decode(&fields) // a task may have none
	delete(fields, "id")
	id := fileNumber.ReplaceAllString(t.ID, "")
	if fields["seed"] != nil {
		id = ""
	}
	sorted, _ := json.Marshal(fields) // just decoded
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%q %q %s", t.Env, id, sorted)))
}

// questionDigests has one digest for each of q's answers. Two questions are one if
// their words and an answer agree, whatever documents they were padded with. In
// synthetic tasks, whose few wordings recur by design, the documents must agree too.
func questionDigests(t task.Task, q task.Question) (digests []string) {
	plain := func(s string) string {
		return strings.TrimRight(strings.Join(strings.Fields(strings.ToLower(s)), " "), "?？. ")
	}
	var documents []string
	if t.Dataset == "synth" {
		for _, d := range t.Documents {
			documents = append(documents, d.Text)
		}
	}
	answers := q.Answers
	if q.Unanswerable {
		answers = append(slices.Clip(answers), "")
	}
	for _, answer := range answers {
		digests = append(digests, digest(fmt.Sprintf("%q %q %q", plain(q.Text), plain(answer), documents)))
	}
	return digests
}

// A conversation is cut into parts in two ways. Pairs of adjacent turns also
// find one that was cut short, continued, or divided into other sessions.
const (
	bySession = iota
	byPair
)

// pairMark begins the digest of a pair of turns.
const pairMark = "p"

func cutOf(part string) int {
	if strings.HasPrefix(part, pairMark) {
		return byPair
	}
	return bySession
}

// partsOf returns the digests of t's conversation for each way to cut it, and
// whether each part holds evidence.
func partsOf(t task.Task) [2]map[string]bool {
	parts := [2]map[string]bool{{}, {}}
	evidence := map[string]bool{}
	for _, q := range t.Questions {
		for _, id := range q.Evidence {
			evidence[id] = true
		}
	}
	sessions, needed := map[string][]string{}, map[string]bool{}
	var last, lastID string
	for _, d := range t.Documents {
		if d.Session == "" && d.Speaker == "" {
			continue
		}
		turn := fmt.Sprintf("%q %q\n", d.Speaker, d.Text)
		sessions[d.Session] = append(sessions[d.Session], turn)
		needed[d.Session] = needed[d.Session] || evidence[d.ID]
		if last != "" {
			pair := pairMark + digest(last+turn)
			parts[byPair][pair] = parts[byPair][pair] || evidence[lastID] || evidence[d.ID]
		}
		last, lastID = turn, d.ID
	}
	for name, turns := range sessions {
		session := digest(strings.Join(turns, ""))
		parts[bySession][session] = parts[bySession][session] || needed[name]
	}
	return parts
}

func digest(text string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text))) }
