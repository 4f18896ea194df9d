package systems

// Web returns the tools that a kind of s has.
func (s *System) Web() browser { return s.System.(*recipe).web() } //nolint:revive // for tests only
