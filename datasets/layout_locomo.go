package datasets

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/memroll/memroll/task"
)

const locomo = "locomo"

var locomoLayout = layout{
	matches:   func(f *field) bool { return f.has("qa") || f.has("conversation") && f.has("sample_id") },
	hint:      `LoCoMo has "qa"`,
	open:      conversationsOf(readLocomo),
	dataset:   locomo,
	published: func(f *field) bool { return locomoID.MatchString(f.get("sample_id").label()) },
}

// locomoCategories are the names of the numbers 1 to 5, in that order.
var locomoCategories = []string{"multi-hop", "temporal", "open-domain", "single-hop", "adversarial"}

var (
	locomoID      = regexp.MustCompile(`^conv-(26|30|4[1-4]|4[7-9]|50)$`)
	locomoSession = regexp.MustCompile(`^session_(\d{1,9})$`)
	// locomoTurn also matches the misspellings "D:11:26" and "D30:05".
	locomoTurn = regexp.MustCompile(`(?i)\bD:?0*(\d+):0*(\d+)\b`)
)

// readLocomo leaves out the record's summaries and observations, which were
// written from the answers' side.
func readLocomo(f *field) task.Task {
	t := task.Task{ID: f.get("sample_id").required(), Dataset: locomo, Documents: locomoTurns(f.get("conversation").unpacked())}
	ids := make(map[string]bool, len(t.Documents))
	for _, d := range t.Documents {
		ids[d.ID] = true
	}
	for i, qa := range f.get("qa").unpacked().list() {
		category := locomoCategory(qa.get("category"))
		q := task.Question{Text: strings.TrimSpace(qa.get("question").text())}
		// An adversarial question's answer, under either name, is never read:
		// it is the wrong reply that the question invites.
		if category != "adversarial" {
			q = readQuestion(qa)
		}
		q.ID, q.Category, q.Unanswerable = fmt.Sprintf("%s-q%d", t.ID, i+1), category, category == "adversarial"
		if !skipped(f, unusable(q)) {
			q.Evidence = locomoEvidence(qa.get("evidence").texts(), ids, q.ID, f.record.notes)
			t.Questions = append(t.Questions, q)
		}
	}
	return t
}

func locomoCategory(f *field) string {
	label := f.label()
	for i, name := range locomoCategories {
		if label == name || label == strconv.Itoa(i+1) {
			return name
		}
	}
	f.want("a number from 1 to 5")
	return ""
}

func locomoTurns(conversation *field) (turns []task.Document) {
	if !conversation.isObject() {
		conversation.want("an object of sessions")
	}
	type session struct {
		key    string
		number int
	}
	var sessions []session
	for _, key := range conversation.keys() {
		// A Parquet export gives every record the keys of the longest, as nulls.
		if m := locomoSession.FindStringSubmatch(key); m != nil && conversation.has(key) {
			number, _ := strconv.Atoi(m[1])
			sessions = append(sessions, session{key, number})
		} else if slices.ContainsFunc(textsIn(conversation.get(key).value), isProse) && conversation.get(key).isList() {
			conversation.get(key).fail("has turns that would be lost; name it session_N, with a number for N")
		}
	}
	slices.SortStableFunc(sessions, func(a, b session) int { return cmp.Compare(a.number, b.number) })
	for _, s := range sessions {
		when := conversation.get(s.key + "_date_time").optionalTime()
		if when.IsZero() {
			conversation.note("kept a session that has no date")
		}
		for _, turn := range conversation.get(s.key).list() {
			text := strings.TrimSpace(turn.get("text").text())
			if caption := strings.TrimSpace(turn.get("blip_caption").optionalText()); caption != "" {
				text = strings.TrimSpace(text + " [shares an image: " + caption + "]")
			}
			turns = append(turns, task.Document{
				ID: turn.get("dia_id").required(), Text: text, Time: when,
				Speaker: turn.get("speaker").required(), Session: strconv.Itoa(s.number),
			})
		}
	}
	return turns
}

// locomoEvidence returns the turns that labels name, each once. A label may be
// misspelt or hold several ids; one that names no turn is not guessed at.
func locomoEvidence(labels []string, ids map[string]bool, question string, n *notes) (evidence []string) {
	add := func(id string) {
		if !slices.Contains(evidence, id) {
			evidence = append(evidence, id)
		}
	}
	for _, label := range labels {
		label = strings.TrimSpace(label)
		if ids[label] {
			add(label)
		}
		if ids[label] || label == "" {
			continue
		}
		corrected := !strings.ContainsAny(locomoTurn.ReplaceAllString(label, ""), "Dd0123456789") && locomoTurn.MatchString(label)
		for _, m := range locomoTurn.FindAllStringSubmatch(label, -1) {
			if id := "D" + m[1] + ":" + m[2]; ids[id] {
				add(id)
			} else {
				corrected = false
			}
		}
		where := quote(label) + " in question " + quote(question)
		if corrected {
			n.count("corrected a misspelt evidence label", where)
		} else {
			n.count("dropped evidence that names no turn", where)
		}
	}
	return evidence
}
