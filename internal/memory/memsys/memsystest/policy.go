package memsystest

import (
	"regexp"
	"slices"
	"strings"
)

var (
	fact  = regexp.MustCompile(`(\w+) lives in (\w+)\.`)
	asked = regexp.MustCompile(`# Question\nWhere does (\w+) live\?`)
)

// Policy is a scripted model for the contract's task, under the default
// prompts. It answers only from a fact in its prompt, and otherwise searches.
// While reading, it carries every fact along in its scratchpad and names every
// city that it has seen in each new entry, so that a memory which forgets only
// the writes of a source's own chunk fails the contract.
func Policy(prompt string) string {
	facts := fact.FindAllStringSubmatch(prompt, -1)
	if question := asked.FindStringSubmatch(prompt); question != nil {
		for _, f := range facts {
			if f[1] == question[1] {
				return "<answer>" + f[2] + "</answer>"
			}
		}
		return "<read_memory>" + question[1] + "</read_memory>"
	}
	var known, cities []string
	for _, f := range facts {
		if !slices.Contains(known, f[0]) {
			known, cities = append(known, f[0]), append(cities, f[2])
		}
	}
	_, chunk, _ := strings.Cut(prompt, "<text>")
	chunk, _, _ = strings.Cut(chunk, "</text>")
	reply := "<update_scratchpad>" + strings.Join(known, " ") + "</update_scratchpad>"
	for _, f := range fact.FindAllString(chunk, -1) {
		reply += "<create_memory>" + f + " Cities so far: " + strings.Join(cities, ", ") + "</create_memory>"
	}
	return reply
}
