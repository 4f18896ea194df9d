package judge

import "time"

// Settings is the section judge.
type Settings struct {
	URL         string        `yaml:"url" kind:"address" help:"any OpenAI-compatible server"`
	Model       string        `yaml:"model" fixed:"run" help:"empty is the one served" v1:""`
	Concurrency int           `yaml:"concurrency" default:"32" min:"1" help:"requests in flight"`
	Timeout     time.Duration `yaml:"timeout" default:"5m" help:"for one attempt"`
	Attempts    int           `yaml:"attempts" default:"5" min:"1" help:"at one request"`
}
