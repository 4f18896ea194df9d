// Package task holds the types of a task: documents, questions and their gold
// answers. It knows nothing of files, models or scores.
//
// What a policy may see is a type of its own, [View], so that code which
// builds prompts cannot reach a gold answer or an evidence label.
package task

import "time"

// Task is documents to read and questions about them, or a question to look up.
type Task struct {
	ID string `json:"id"`
	// Dataset names the benchmark that the task was built from, such as
	// "hotpotqa" or "musique". It selects that benchmark's scoring rules.
	Dataset string `json:"dataset,omitempty"`
	// Web marks a task of one question and no documents, which is answered by
	// searching and opening pages.
	Web       bool       `json:"web,omitempty"`
	Documents []Document `json:"documents"`
	Questions []Question `json:"questions"`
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

// View is the part of a task that a policy may see. It has no ids either,
// because some benchmarks spell their labels into them.
type View struct {
	Web       bool
	Passages  []Passage
	Questions []string
}

// Passage is the visible part of a [Document].
type Passage struct {
	Title   string    `json:"Title"`
	Text    string    `json:"Text"`
	Time    time.Time `json:"Time"`
	Speaker string    `json:"Speaker"`
}

// View returns what a policy may see of t, in t's order.
func (t Task) View() View {
	v := View{
		Web:       t.Web,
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
