package env

import "github.com/memroll/memroll/trajectory"

// Size says how much an episode of a task can take.
type Size struct {
	// FewestSteps and MostSteps bound the number of steps.
	FewestSteps, MostSteps int
	// Tokens is the sum of the prompts of the shortest episode, with an empty memory.
	Tokens int
	// MostTokens estimates that sum for the longest, with a memory at its limits.
	MostTokens int
	// Longest is the longest prompt with an empty memory. Where observations are
	// not known in advance it is an estimate, with one of [Config.ChunkTokens].
	Longest int
	// LongestFull estimates the longest prompt with a memory at its limits.
	LongestFull int
	// WebCalls is the most searches and parts of pages.
	WebCalls int
}

// Size measures the task's prompts.
func (t *Task) Size() (Size, error) {
	t.size.once.Do(func() { t.size.Size, t.size.err = t.measure() })
	return t.size.Size, t.size.err
}

// Size is that of the episode's task. After [Episode.Ask], that is the question alone.
func (ep *Episode) Size() (Size, error) { return ep.task.Size() }

func (t *Task) measure() (Size, error) {
	memory, limits, scenes := t.env.memoryTokens(), t.plan.limits(), t.plan.shortest()
	s := Size{FewestSteps: len(scenes), WebCalls: limits.webCalls}
	ep := &Episode{task: t, memory: t.env.emptyMemory()}
	for _, scene := range scenes {
		ep.scene = scene
		o, err := ep.show(nil)
		if err != nil {
			return Size{}, err
		}
		// The longest episode stays as long in one scene as in another.
		steps := (1 + scene.stage().extraTries) * (limits.moves / len(scenes))
		longest := o.Len() + limits.growth
		s.MostSteps += steps
		s.Tokens += o.Len()
		s.MostTokens += steps * (longest + memory)
		s.Longest = max(s.Longest, longest)
	}
	s.LongestFull = s.Longest + memory
	return s, nil
}

// memoryTokens is the most that a memory adds to a prompt.
func (e *Env) memoryTokens() int {
	const entryHeading, refusals = 8, 96 // generously, in the default templates
	c, n := e.config, refusals
	if e.can(trajectory.Scratchpad) {
		n += c.ScratchpadTokens
	}
	if e.settings.ShowQuery {
		n += c.QueryTokens
	}
	if e.can(trajectory.Read) && e.can(trajectory.Create) {
		n += c.RetrievedTokens + entryHeading*min(c.TopK, c.RetrievedTokens)
	}
	return n
}
