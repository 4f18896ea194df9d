package rig

// EndThinking returns the text with which a completion that does not think
// begins: nothing, unless the prompts open a think block.
func (p *Prompts) EndThinking() string {
	if p.frame.OpensThinking {
		return "</think>\n\n"
	}
	return ""
}
