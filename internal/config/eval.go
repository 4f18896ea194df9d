package config

// Eval is the settings of evaluations.
type Eval struct {
	Files        []string `yaml:"files" place:"path"`
	Limit        int      `yaml:"limit" min:"0"`
	Temperature  float64  `yaml:"temperature" min:"0" max:"2"`
	Repeats      int      `yaml:"repeats" min:"1" max:"65536"`
	Every        int      `yaml:"every" min:"0"`
	AllowOverlap bool     `yaml:"allow_overlap"`

	Systems     []string `yaml:"systems"`
	Documents   []int    `yaml:"documents" min:"1"`
	Environment string   `yaml:"environment" in:"checkpoint settings"`
	ServerPath  string   `yaml:"server_path" place:"mapping"`
	Oracle      bool     `yaml:"oracle"`
	Diagnose    string   `yaml:"diagnose" in:"strings judge"`
}
