package config

// FluxMem is the settings of that memory system.
type FluxMem struct {
	Graph      string `yaml:"graph" place:"path"`
	Carry      bool   `yaml:"carry"`
	ChunkChars int    `yaml:"chunk_chars" min:"16" max:"1000000"`

	Stage1       bool    `yaml:"stage1"`
	TopK         int     `yaml:"top_k" min:"1" max:"1000"`
	Episodes     int     `yaml:"episodes" min:"0" max:"1000"`
	BM25Weight   float64 `yaml:"bm25_weight" min:"0" max:"1000"`
	VerifyWeight float64 `yaml:"verify_weight" min:"0" max:"1000"`

	Stage2 bool `yaml:"stage2"`
	Rounds int  `yaml:"rounds" min:"0" max:"1000"`

	Stage3      bool    `yaml:"stage3"`
	Clusters    int     `yaml:"clusters" min:"0"`
	SkillRounds int     `yaml:"skill_rounds" min:"1" max:"1000"`
	Epsilon     float64 `yaml:"epsilon" min:"0" max:"2"`
}
