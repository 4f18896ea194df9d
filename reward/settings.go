package reward

// Settings is the section reward.
type Settings struct {
	Metric    Metric   `yaml:"metric" default:"em" in:"em f1 judge" help:"what scores an answer" v1:""`
	Advantage Baseline `yaml:"advantage" default:"mean" in:"mean std leave-one-out" help:"mean is the reward minus the group's mean" v1:""`
}
