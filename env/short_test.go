package env_test

import (
	"strings"
	"testing"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/trajectory"
)

func startShort(t *testing.T, change func(*env.Config)) player {
	p := parts(tokenizertest.New(t))
	p.Templates = env.ShortTemplates()
	return player{t, must(must(env.New(configured(change), p)).Prepare(moves)).Reset()}
}

// A model that copies the example's reply has written valid actions.
func TestAShortPromptsExampleIsAValidReply(t *testing.T) {
	for name, change := range map[string]func(*env.Config){
		"paper":    nil,
		"released": released,
		"hidden":   func(c *env.Config) { c.Questions = env.After },
		"no store": func(c *env.Config) { c.Drop = []string{"store"} },
	} {
		t.Run(name, func(t *testing.T) {
			p := startShort(t, change)
			if short, full := p.look().Len(), start(t, moves, change).look().Len(); 2*short > full {
				t.Errorf("the short prompt has %d tokens, and the full one %d", short, full)
			}
			var last env.Result
			for !p.Done() {
				_, example, _ := strings.Cut(p.prompt(), "Reply:")
				example, _, _ = strings.Cut(example, "Your turn")
				last = p.say(example)
				if len(last.Actions) == 0 {
					t.Fatalf("no action in %q", example)
				}
				for _, a := range last.Actions {
					if a.Outcome != trajectory.Applied {
						t.Errorf("%q is %s", example, a.Outcome)
					}
				}
			}
			if last.Answer != "Tarn" {
				t.Errorf("the example answers %q", last.Answer)
			}
		})
	}
}

func TestAShortPromptNamesNoDroppedOperation(t *testing.T) {
	p := startShort(t, func(c *env.Config) { c.Drop = []string{"memory"} })
	for !p.Done() {
		p.misses("_memory>", "scratchpad", "Memory 1", "Note:")
		p.say("<create_memory>Ada is in Lima.</create_memory>")
	}
}
