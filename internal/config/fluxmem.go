package config

// FluxMem is the settings of that memory system.
type FluxMem struct {
	Rounds int `yaml:"rounds" min:"0"`
}
