// Package task holds the types of a task: documents, questions and their gold
// answers. It knows nothing of files, models or scores.
//
// What a policy may see is a type of its own, [View], so that code which
// builds prompts cannot reach a gold answer or an evidence label.
package task

import (
	"encoding/json"
	"time"
)

// The names of the built-in environments.
const (
	// Documents is document QA: documents to read, and questions about them.
	Documents = ""
	// Web is one question and no documents, answered by searching and opening pages.
	Web = "web"
)

// Module is the environment of every task under the setting env.module. It
// names no code: only the user's settings say which class plays the task.
const Module = "module"

// BuiltIn reports whether an environment is one of those. Their tasks have
// questions, and are scored by the answers. Any other environment's tasks have
// [Task.Fields] instead, and it gives the rewards itself.
func BuiltIn(env string) bool { return env == Documents || env == Web }

// Task is one problem for a policy. Its JSON is that of a task file.
type Task struct {
	ID string
	// Dataset names the benchmark that the task was built from, such as
	// "hotpotqa" or "musique". It selects that benchmark's scoring rules.
	Dataset string
	// Env names the environment in which the task is played.
	Env       string
	Documents []Document
	Questions []Question
	// Withdrawn labels what the documents ask to have forgotten.
	Withdrawn []Withdrawal
	// Fields is a JSON object of all that an environment which is not built in
	// needs to know; see [OwnFields]. For [Module] it is the user's whole line.
	Fields json.RawMessage
}

// Document is one passage, or one turn of a conversation.
type Document struct {
	ID      string    `json:"id"`
	Title   string    `json:"title,omitempty"`
	Text    string    `json:"text"`
	Time    time.Time `json:"time,omitzero"`
	Speaker string    `json:"speaker,omitempty"`
	Session string    `json:"session,omitempty"`
}

// Question is one question with its gold answers.
type Question struct {
	ID   string `json:"id"`
	Text string `json:"text"`
	// Answers are alternatives: matching any one of them is right.
	Answers []string `json:"answers"`
	// Evidence holds the ids of the documents that support the answer.
	Evidence []string `json:"evidence,omitempty"`
	Category string   `json:"category,omitempty"`
	// Unanswerable marks a question to which abstaining is the right reply.
	Unanswerable bool `json:"unanswerable,omitempty"`
}

// Withdrawal is one detail that was told, and that a document then asks to have forgotten.
type Withdrawal struct {
	// Values are its spellings: a text that has any one of them has the detail.
	Values []string `json:"values"`
	// Request is the id of the document that asks.
	Request string `json:"request"`
	// Questions holds the ids of those that ask for the detail.
	Questions []string `json:"questions,omitempty"`
}

// View is the part of a task that an environment is given. That of a built-in
// one has no golds, and no ids either, because some benchmarks spell their
// labels into them.
type View struct {
	Env       string
	Passages  []Passage
	Questions []string
	// ID and Fields are for any other environment. They reach no prompt: the
	// environment needs them for its rewards, and decides what to show.
	ID     string
	Fields json.RawMessage
}

// Passage is the visible part of a [Document].
type Passage struct {
	Title   string    `json:"Title"`
	Text    string    `json:"Text"`
	Time    time.Time `json:"Time"`
	Speaker string    `json:"Speaker"`
}

// View returns what an environment is given of t, in t's order.
func (t Task) View() View {
	if !BuiltIn(t.Env) {
		return View{Env: t.Env, ID: t.ID, Fields: t.Fields}
	}
	v := View{
		Env:       t.Env,
		Passages:  make([]Passage, len(t.Documents)),
		Questions: make([]string, len(t.Questions)),
	}
	for i, d := range t.Documents {
		v.Passages[i] = Passage{Title: d.Title, Text: d.Text, Time: d.Time, Speaker: d.Speaker}
	}
	for i, q := range t.Questions {
		v.Questions[i] = q.Text
	}
	return v
}
