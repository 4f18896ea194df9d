package sample

import "fmt"

// Text describes the run in dir to a person.
func (s Summary) Text(dir string) string {
	return fmt.Sprintf("%s: %d groups (%d trajectories, %d steps) in %d batches\n"+
		"mean reward %.4f over %d questions; %d groups with no signal; %d tasks set aside",
		dir, s.Groups, s.Trajectories, s.Steps, s.Batches, s.Reward, s.Questions, s.NoSignalGroups, s.SetAsideFailed)
}
