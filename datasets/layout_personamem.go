package datasets

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/memroll/memroll/task"
)

const personaMem = "personamem"

var personaMemID = regexp.MustCompile(`^[0-9a-f]{64}$`)

var personaMemLayout = layout{
	matches: func(f *field) bool { return f.has("shared_context_id") || f.has("all_options") },
	hint:    `PersonaMem has "shared_context_id"`,
	open:    newPersonaMemReader,
	dataset: personaMem,
	published: func(f *field) bool {
		return personaMemID.MatchString(f.get("shared_context_id").label()) || f.has("distance_to_ref_in_blocks")
	},
}

// personaMemReader gathers the questions, which are small, and at the end
// streams the contexts that they are about.
type personaMemReader struct {
	*draft
	// waiting holds the tasks by context id and end index, until their context is read.
	waiting      map[string]map[int]*prefixTask
	questions    firstPlaces
	lastFile     string
	contextFiles []string
}

func newPersonaMemReader(d *draft) collector {
	return &personaMemReader{draft: d, waiting: map[string]map[int]*prefixTask{}, questions: firstPlaces{}}
}

func (p *personaMemReader) add(f *field) error {
	r := f.record
	q := readPersonaMemQuestion(f)
	context, index := f.get("shared_context_id").required(), f.get("end_index_in_shared_context")
	end, err := strconv.Atoi(zeroFraction.ReplaceAllString(index.required(), ""))
	if err != nil || end < 1 {
		index.want("a number of messages, from 1")
	}
	if err := cmp.Or(f.err(), p.questions.claim(q.ID, r.at)); err != nil {
		return err
	}
	if r.at.file != p.lastFile {
		file, err := contextsBeside(r.at)
		if err != nil {
			return err
		}
		p.lastFile = r.at.file
		if !slices.Contains(p.contextFiles, file) {
			p.contextFiles = append(p.contextFiles, file)
		}
	}
	if p.waiting[context] == nil {
		p.waiting[context] = map[int]*prefixTask{}
	}
	c := p.waiting[context][end]
	if c == nil {
		c = &prefixTask{Task: task.Task{ID: fmt.Sprintf("%s-%d", context, end), Dataset: personaMem}, at: r.at}
		p.waiting[context][end] = c
	}
	c.Questions = append(c.Questions, q)
	return nil
}

// zeroFraction leaves ".000" alone, which may be a thousand.
var zeroFraction = regexp.MustCompile(`[.,]00?$`)

// contextsBeside finds shared_contexts_32k.jsonl for questions_32k.csv, or else
// the folder's only file of contexts.
func contextsBeside(questions place) (string, error) {
	folder := filepath.Dir(questions.file)
	entries, err := os.ReadDir(folder)
	if err != nil {
		return "", cannotRead(folder, err)
	}
	stem, _, _ := strings.Cut(filepath.Base(questions.file), ".")
	wanted := "shared_contexts" + strings.TrimPrefix(stem, "questions")
	var found []string
	for _, e := range entries {
		name, _, isJSON := strings.Cut(strings.ToLower(e.Name()), ".json")
		if !isJSON {
			continue
		}
		if strings.EqualFold(name, wanted) {
			return filepath.Join(folder, e.Name()), nil
		} else if strings.HasPrefix(name, "shared_contexts") {
			found = append(found, filepath.Join(folder, e.Name()))
		}
	}
	if len(found) != 1 {
		return "", questions.errorf("PersonaMem's questions need their contexts; put them in the same folder, as %s", quote(wanted+".jsonl"))
	}
	return found[0], nil
}

func (p *personaMemReader) finish() error {
	read := map[string]place{}
	for _, file := range p.contextFiles {
		err := readRecords(file, func(r record) error {
			for _, id := range r.root().keys() {
				if first, repeated := read[id]; repeated {
					return r.at.errorf("duplicate context %s, first given at %s; remove one of the two", quote(id), first)
				}
				read[id] = r.at
				if err := p.addContext(id, r.root().get(id)); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	if len(p.waiting) > 0 {
		id := slices.Min(slices.Collect(maps.Keys(p.waiting)))
		first := slices.MinFunc(slices.Collect(maps.Values(p.waiting[id])), func(a, b *prefixTask) int {
			return cmp.Or(cmp.Compare(a.at.file, b.at.file), cmp.Compare(a.at.line, b.at.line), cmp.Compare(a.at.row, b.at.row))
		})
		return first.at.errorf("the context %s is not in %s; use the contexts that came with these questions",
			quote(id), strings.Join(p.contextFiles, " or "))
	}
	p.files = append(p.files, p.contextFiles...)
	return nil
}

func (p *personaMemReader) addContext(id string, messages *field) error {
	waiting := p.waiting[id]
	if waiting == nil {
		return nil
	}
	delete(p.waiting, id)
	turns, turnsAfter := personaMemTurns(messages)
	if err := messages.err(); err != nil {
		return err
	}
	var prefixes []prefixTask
	for _, end := range slices.Sorted(maps.Keys(waiting)) {
		c := waiting[end]
		if end > len(turnsAfter) {
			return c.at.errorf(`"end_index_in_shared_context" is %d, but the context at %s has %d messages; `+
				"use the contexts that came with these questions", end, messages.record.at, len(turnsAfter))
		}
		c.turns = turnsAfter[end-1]
		prefixes = append(prefixes, *c)
	}
	return p.addConversation(turns, prefixes...)
}

// personaMemTurns returns the messages that are not blank, and for each message
// the number of turns up to and including it. A system message opens a session.
func personaMemTurns(messages *field) (turns []task.Document, turnsAfter []int) {
	session := 1
	for _, m := range messages.list() {
		role, text := strings.ToLower(m.get("role").required()), strings.TrimSpace(m.get("content").text())
		// Messages begin with "User:" or "Assistant:", which prompts would repeat.
		if name, rest, ok := strings.Cut(text, ":"); ok && strings.EqualFold(name, role) {
			text = strings.TrimSpace(rest)
		}
		if text != "" {
			if role == "system" && len(turns) > 0 {
				session++
			}
			turns = append(turns, task.Document{ID: documentID(len(turns)), Text: text, Speaker: role, Session: strconv.Itoa(session)})
		}
		turnsAfter = append(turnsAfter, len(turns))
	}
	return turns, turnsAfter
}

// isPersonaMemContext reports whether f maps one id to a list of messages.
func isPersonaMemContext(f *field) bool {
	keys := f.keys()
	if len(keys) != 1 || keys[0] == "messages" || !f.get(keys[0]).isList() {
		return false
	}
	messages := f.get(keys[0]).list()
	return len(messages) > 0 && messages[0].has("role") && messages[0].has("content")
}

// optionLetters are those that PersonaMem's scorer knows.
const optionLetters = "abcd"

var optionLabel = regexp.MustCompile(`^\(([a-zA-Z])\)\s*`)

// readPersonaMemQuestion puts the options in the question's text, and gives
// the right one's letter, as "(c)", for an answer.
func readPersonaMemQuestion(f *field) task.Question {
	var text strings.Builder
	text.WriteString(f.get("user_question_or_message").required())
	text.WriteString("\n\nWhich of these replies suits this user best? Answer with its letter alone, in parentheses.")

	list := f.get("all_options")
	options := readOptions(list)
	if len(options) < 2 || len(options) > len(optionLetters) {
		list.want("a list of 2 to 4 options")
		return task.Question{}
	}
	letters := optionLetters[:len(options)]
	for i, option := range options {
		option = strings.TrimSpace(option)
		if m := optionLabel.FindStringSubmatch(option); m != nil {
			if !strings.EqualFold(m[1], letters[i:i+1]) {
				list.fail("has (%s) where (%c) should be", m[1], letters[i])
			}
			option = option[len(m[0]):]
		}
		fmt.Fprintf(&text, "\n(%c) %s", letters[i], option)
	}

	answer := f.get("correct_answer")
	letter := strings.ToLower(answer.required())
	if m := optionLabel.FindStringSubmatch(letter); m != nil {
		letter = m[1]
	}
	if len(letter) != 1 || !strings.Contains(letters, letter) {
		answer.want(fmt.Sprintf("an option from (a) to (%c)", letters[len(letters)-1]))
	}
	return task.Question{
		ID: f.get("question_id").required(), Text: text.String(),
		Answers: []string{"(" + letter + ")"}, Category: f.get("question_type").label(),
	}
}

// readOptions reads a list, or one written as JSON or as Python prints it. It
// returns nil for anything else.
func readOptions(f *field) []string {
	if f.unpacked().isList() {
		return f.texts()
	}
	options, _ := pythonList(f.required())
	return options
}
