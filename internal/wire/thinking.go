package wire

import "github.com/memroll/memroll/internal/platform/thinking"

// EndThinking returns the text with which a completion that does not think
// begins: nothing, unless the prompts open a think block.
func (p *Prompts) EndThinking() string { return thinking.Closing(p.frame.After) }
