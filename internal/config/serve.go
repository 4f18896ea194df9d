package config

// Serve is the settings of `rollout serve`.
type Serve struct{}
