// Package fluxtest is a scripted model for FluxMem's prompts, and tasks on which
// it fails in known ways. It acts only on what a prompt shows. The product never
// imports it.
package fluxtest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/memroll/memroll/task"
)

// The model induces the vague skill, and rewrites it as the exact one, without
// which it gets every postal name wrong.
const (
	Vague = "For a postal name, find the town and put it in postal form."
	Exact = "For a postal name, find the town and add the word City."
)

// Task returns a task with a document for each text, and one question.
func Task(id, question, gold string, texts ...string) task.Task {
	t := task.Task{ID: id, Questions: []task.Question{{ID: "q", Text: question, Answers: []string{gold}}}}
	for i, text := range texts {
		t.Documents = append(t.Documents, task.Document{ID: fmt.Sprint("d", i), Text: text})
	}
	return t
}

// Postal returns a task that needs the exact skill.
func Postal(name, town string) task.Task {
	return Task("postal-"+name, "What is the postal name of the town of "+name+"?", town+" City", name+" lives in "+town+".", "Owls hunt at night.")
}

const (
	question = `# (?:Question|Task)\n(.*)`
	home     = `Where does (\w+) live\?`
	friend   = `Where does the friend of (\w+) stay\?`
	postal   = `postal name of the town of (\w+)\?`
)

// find returns the pattern's group in text, or nothing.
func find(pattern, text string) string {
	if m := regexp.MustCompile(pattern).FindStringSubmatch(text); m != nil {
		return m[1]
	}
	return ""
}

// truth returns who is asked about and where they live, as far as the prompt tells.
func truth(prompt string) (name, town string) {
	q := find(question, prompt)
	name = cmp.Or(find(home, q), find(postal, q))
	if name == "" {
		name = find(`\b`+find(friend, q)+` knows (\w+)\.`, prompt)
	}
	if name == "" {
		return "", ""
	}
	return name, find(`\b`+name+` lives in (\w+)\.`, prompt)
}

func object(v map[string]any) string {
	text, _ := json.Marshal(v) // its values are strings, numbers and booleans
	return string(text)
}

// Policy replies to any of FluxMem's prompts. It believes a rumour when it
// answers, but not when it checks.
func Policy(prompt string) string {
	name, town := truth(prompt)
	isPostal := find(postal, find(question, prompt)) != ""
	switch {
	case strings.Contains(prompt, "Rate how much a passage helps"):
		if _, passage, _ := strings.Cut(prompt, "# Passage\n"); name != "" && strings.Contains(passage, name) {
			return `{"support": 4}`
		}
		return `{"support": 0}`
	case strings.Contains(prompt, "Check an answer"):
		if isPostal {
			town += " City"
		}
		return object(map[string]any{"reason": "That is not what the evidence gives.", "supported": find(`# Answer to check\n(.*)`, prompt) == town})
	case strings.Contains(prompt, "A step of a task failed"):
		return attribute(prompt, name, town)
	case strings.Contains(prompt, "Rewrite an item"):
		if item := find(`(?s)# Item\n(.*?)\n\n#`, prompt); item != Vague {
			return object(map[string]any{"text": "In short: " + strings.TrimPrefix(item, "In short: ")})
		}
		return object(map[string]any{"text": Exact})
	case strings.Contains(prompt, "Write the skill"):
		return object(map[string]any{"text": Vague})
	case strings.Contains(prompt, "Improve a skill"):
		return object(map[string]any{"text": Exact})
	}
	if rumour := find(`Rumour says that `+name+` does live in (\w+)\.`, prompt); rumour != "" {
		town = rumour
	}
	if town != "" && isPostal && strings.Contains(prompt, Exact) {
		town += " City"
	}
	return "<answer>" + town + "</answer>"
}

func attribute(prompt, name, town string) string {
	edit := func(kind, item, query string) string {
		return fmt.Sprintf(`{"cause": "It needs to %s.", "edit": %[1]q, "items": [%s], "detail": "finer", "query": %q}`, kind, item, query)
	}
	if item := find(`Item (\d+): Rumour`, prompt); item != "" {
		return edit("prune", item, "")
	}
	if town == "" {
		return edit("expand", "", name+" lives in")
	}
	return edit("reshape", cmp.Or(find(`Item (\d+): `+Vague+`\n\n(?s:.*)postal name of the town of \w+\?\n\n# Tries`, prompt), find(`Item (\d+): (?:.+\n)*.*`+name+` lives in`, prompt)), "")
}

// Fussy is [Policy], but it hedges every answer until it is shown a passage that it has rewritten.
func Fussy(prompt string) string {
	reply := Policy(prompt)
	if strings.HasPrefix(reply, "<answer>") && reply != "<answer></answer>" && !strings.Contains(prompt, "In short: ") {
		return "<answer>perhaps " + strings.TrimPrefix(reply, "<answer>")
	}
	return reply
}
