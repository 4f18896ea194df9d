package config

// Fleet is the settings of a fleet.
type Fleet struct{}
