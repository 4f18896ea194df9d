package reward

import "github.com/memroll/memroll/trajectory"

// outcome gives every step its trajectory's advantage, as the AtomMem paper does.
func outcome(g Scored) [][]float64 {
	return g.EachStep(func(member trajectory.Trajectory, _ trajectory.Step) float64 {
		return member.Advantage
	})
}
