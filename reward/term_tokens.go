package reward

import "math"

// writtenTokens charges 1 for each 1,000 tokens that the policy wrote, thinking included.
func writtenTokens(f Finished) float64 {
	n := 0
	for _, step := range f.Steps {
		if len(step.CompletionIDs) == 0 && step.Completion != "" && !step.ByAnswerer {
			return math.NaN() // the chat API gives no ids, and that must not be free
		}
		n += len(step.CompletionIDs)
	}
	return -float64(n) / 1000
}
