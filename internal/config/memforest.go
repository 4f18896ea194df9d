package config

// MemForest is the settings of that memory system.
type MemForest struct {
	Beam int `yaml:"beam" min:"1"`
}
