// Package crud is the policy in its environment as a memory system: crud, and
// memagent, which has a scratchpad and no store. It knows no reward and no server.
package crud

import (
	"slices"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/memory/factory"
	"github.com/memroll/memroll/trajectory"
)

// Settings are directly under systems. The rest are those under env.
type Settings struct {
	SummaryTokens int `yaml:"summary_tokens" default:"1024" min:"1" max:"1000000" help:"in memagent's summary" v1:""`
}

// Factories implements [factory.Provider].
func (s Settings) Factories() []factory.Factory {
	return []factory.Factory{
		{Name: "crud", Open: open, Answers: true, Web: true, Budget: budget, Environment: func(*env.Config) {}},
		{Name: "memagent", Open: open, Answers: true, Web: true, Budget: budget, Environment: s.summaryOnly, Uses: []string{"summary_tokens"}},
	}
}

// summaryOnly makes the changes of the memagent preset. An environment that
// has no store already, such as a checkpoint's, is left as it is.
func (s Settings) summaryOnly(c *env.Config) {
	if !slices.Contains(c.Drop, "store") {
		c.Drop = append(slices.Clip(c.Drop), "store")
		c.ScratchpadTokens, c.ExtraAnswerTries = s.SummaryTokens, 0
	}
}

// budget is what a step can show. A scratchpad alone bounds only tokens.
func budget(p *factory.Parts) (b factory.Budget) {
	dropped := p.Env.Dropped()
	if !slices.Contains(dropped, trajectory.Create) && !slices.Contains(dropped, trajectory.Read) {
		b = factory.Budget{Units: p.Env.TopK, Tokens: p.Env.RetrievedTokens}
	}
	if !slices.Contains(dropped, trajectory.Scratchpad) {
		b.Tokens += p.Env.ScratchpadTokens
		if b.Units > 0 {
			b.Units++
		}
	}
	return b
}
