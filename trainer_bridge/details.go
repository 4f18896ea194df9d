package trainer_bridge

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/memroll/memroll/trajectory"
)

// storedDetails is the JSON in the column details, on a member's first row.
type storedDetails struct {
	trajectory.Details
	// Advantage is the member's, as the column of that name has each step's own.
	Advantage   float64   `json:"advantage"`
	StepRewards []float64 `json:"step_rewards,omitempty"`
}

// EncodeDetails returns a member's value in the column details. It fails on a number that is not finite.
func EncodeDetails(m trajectory.Trajectory) (string, error) {
	d := storedDetails{Details: trajectory.Details{Score: m.Reward}, Advantage: m.Advantage}
	if m.Details != nil {
		d.Details = *m.Details
	}
	if slices.ContainsFunc(m.Steps, func(s trajectory.Step) bool { return s.Reward != 0 }) {
		for _, s := range m.Steps {
			d.StepRewards = append(d.StepRewards, s.Reward)
		}
	}
	text, err := json.Marshal(d)
	return string(text), err
}

// decodeDetails completes a member that has its steps.
func decodeDetails(text string, m *trajectory.Trajectory) error {
	var d storedDetails
	if err := json.Unmarshal([]byte(text), &d); err != nil {
		return err
	}
	if d.StepRewards != nil && len(d.StepRewards) != len(m.Steps) {
		return fmt.Errorf("%d step rewards for %d steps", len(d.StepRewards), len(m.Steps))
	}
	for i, r := range d.StepRewards {
		m.Steps[i].Reward = r
	}
	m.Details, m.Advantage = &d.Details, d.Advantage
	return nil
}
