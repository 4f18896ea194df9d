package sample

import "fmt"

// Text describes the run in dir to a person.
func (s Summary) Text(dir string) string {
	over := fmt.Sprintf(" over %d questions", s.Questions)
	if s.Questions == 0 && s.Groups > 0 { // the environment gave the rewards
		over = ""
	}
	return fmt.Sprintf("%s: %d groups (%d trajectories, %d steps) in %d batches\n"+
		"mean reward %.4f%s; %d groups with no signal; %d tasks set aside",
		dir, s.Groups, s.Trajectories, s.Steps, s.Batches, s.Reward, over, s.NoSignalGroups, s.SetAsideFailed)
}
