package reward

// Settings is the section reward. The zero value is the default.
type Settings struct {
	Metric    Metric   `yaml:"metric" default:"em" in:"em f1 contains judge" help:"what scores an answer" v1:""`
	Function  string   `yaml:"function" kind:"code" fixed:"no" help:"FILE.py:NAME, a Python function whose result is the reward"`
	URL       string   `yaml:"url" kind:"address" slash:"kept" fixed:"no" help:"a server that is posted what reward.function would get"`
	Terms     Weights  `yaml:"terms" help:"reward terms to add to the score, as NAME=WEIGHT,NAME=WEIGHT"`
	Advantage Baseline `yaml:"advantage" default:"mean" in:"mean std leave-one-out" help:"mean is the reward minus the group's mean" v1:""`
	Credit    Credit   `yaml:"credit" default:"outcome" help:"how steps get their advantages; outcome gives each its trajectory's"`
	// OutcomeShare is 0 in the zero value, and not its default.
	OutcomeShare float64 `yaml:"outcome_share" default:"0.8" min:"0" max:"1" help:"of a step's advantage under the credit question; the rest comes from its questions"`
	Phase        Phase   `yaml:"phase" default:"all" in:"all read answer" help:"the steps that carry loss; with read, any systems.answerer writes the others"`
}

// NeedDetails reports whether trajectories must come with their [trajectory.Details].
func (s Settings) NeedDetails() bool {
	return s.Terms != "" || s.Function != "" || s.URL != "" || s.Credit.Label() != "" || s.Phase.Label() != ""
}
