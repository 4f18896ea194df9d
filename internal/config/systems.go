package config

// Systems is the settings of the memory systems.
type Systems struct{}
