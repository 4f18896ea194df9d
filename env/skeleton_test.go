package env_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/task"
)

// Members of one task share renderings. A member with a task to itself is the oracle.
func TestAMembersPromptDoesNotDependOnTheOthers(t *testing.T) {
	for name, memory := range map[string]string{
		"built in":            env.DefaultTemplates()["memory"],
		"decides by a number": `{{range .Entries}}{{if gt .Number 2}}late{{else}}early{{end}} {{.Text}}{{end}}`,
		"spells a stand-in":   `{{.Scratchpad}} 1987600000 19876{{range .Entries}} {{.Number}}{{.Number}} {{.Text}}{{end}}`,
		"digits around":       `{{.Query}}{{range .Entries}}1{{.Number}}0{{.Text}}{{end}} {{.StoreSize}} {{len .Refused}}`,
		"numbers come first":  `{{range .Entries}}{{.Number}},{{end}}{{.Question}}{{.Scratchpad}}`,
	} {
		p := parts(tokenizertest.New(t))
		p.Templates = map[string]string{"memory": memory}
		e := must(env.New(configured(func(c *env.Config) { c.ChunkDocuments, c.TopK, c.Capacity = 1, 2, 9 }), p))
		view := task.View{Passages: []task.Passage{{Text: "one"}, {Text: "two"}}, Questions: []string{"which?"}}
		shared := must(e.Prepare(view))
		for member := range 24 {
			completion := strings.Repeat("<create_memory>filler</create_memory>", member%4) + "<create_memory>key</create_memory>"
			for bit, action := range []string{"<read_memory>key</read_memory>", "<update_scratchpad>note</update_scratchpad>", "<delete_memory>99</delete_memory>"} {
				if (member/4+1)>>bit&1 == 1 {
					completion += action
				}
			}
			together, alone := player{t, shared.Reset()}, player{t, must(e.Prepare(view)).Reset()}
			for !alone.Done() {
				got := fmt.Sprint(together.prompt(), together.look().AppendIDs(nil))
				if want := fmt.Sprint(alone.prompt(), alone.look().AppendIDs(nil)); got != want {
					t.Fatalf("%s, member %d:\n got %q\nwant %q", name, member, got, want)
				}
				together.say(completion)
				alone.say(completion)
			}
		}
	}
}
