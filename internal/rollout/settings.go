package rollout

import "time"

// Settings is the section rollout.
type Settings struct {
	Groups            int           `yaml:"groups" min:"0" help:"how many rollout run samples; 0 is one pass over the tasks"`
	GroupSize         int           `yaml:"group_size" default:"16" min:"2" max:"65536" fixed:"run" help:"trajectories of each task" v1:""`
	GroupsPerBatch    int           `yaml:"groups_per_batch" default:"16" min:"1" fixed:"run" help:"in each batch file" v1:""`
	MemberAttempts    int           `yaml:"member_attempts" default:"3" min:"1" help:"at one trajectory, before its task is set aside"`
	TrajectoryTimeout time.Duration `yaml:"trajectory_timeout" default:"2h" help:"time that one such attempt may spend in policy calls"`
	OutageTimeout     time.Duration `yaml:"outage_timeout" default:"5m" help:"wait this long for a server that is down, then stop resumably"`
	MaxFailures       int           `yaml:"max_failures" default:"8" min:"1" help:"stop when this many tasks in a row are set aside"`
	Metrics           string        `yaml:"metrics" kind:"listen" help:"HOST:PORT for Prometheus metrics and pprof"`
}
