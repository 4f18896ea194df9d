package reward

// invalidActions charges 1 for each action of the policy's that was malformed,
// named no entry, or was not on offer.
func invalidActions(f Finished) float64 {
	charge := 0.0
	for _, step := range f.Steps {
		for _, action := range step.Actions {
			if action.Outcome.Invalid() && !step.ByAnswerer {
				charge--
			}
		}
	}
	return charge
}
