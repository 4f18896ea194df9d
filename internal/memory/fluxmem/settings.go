package fluxmem

// Settings is the section systems.fluxmem. Those that are fixed only for an
// evaluation do not change a task's own memory, so they share its saved file.
type Settings struct {
	Graph      string `yaml:"graph" kind:"path" fixed:"no" help:"a file from rollout fluxmem consolidate" v1:""`
	Carry      bool   `yaml:"carry" default:"true" help:"a task's questions go in order, each with the earlier episodes and rewrites" v1:""`
	ChunkChars int    `yaml:"chunk_chars" default:"512" min:"16" max:"1000000" help:"in a passage" v1:""`

	Stage1       bool    `yaml:"stage1" default:"true" help:"false starts a step from only the nearest passages by cosine" v1:""`
	TopK         int     `yaml:"top_k" default:"5" min:"1" max:"1000" help:"passages that a step starts from, of three times as many candidates" v1:""`
	Episodes     int     `yaml:"episodes" default:"3" min:"0" max:"1000" help:"that a step starts from, with their skills" v1:""`
	BM25Weight   float64 `yaml:"bm25_weight" default:"1" min:"0" max:"1000" help:"beside the cosine's weight of 1" v1:""`
	VerifyWeight float64 `yaml:"verify_weight" default:"1" min:"0" max:"1000" help:"of the model's rating, one call a candidate; 0 makes none" v1:""`

	Stage2 bool `yaml:"stage2" default:"true" help:"check answers, and edit the context" v1:""`
	Rounds int  `yaml:"rounds" default:"5" min:"0" max:"1000" help:"the paper's T: most edits of one step's context" v1:""`

	Stage3      bool    `yaml:"stage3" default:"true" help:"use the graph's skills, besides its episodes" v1:""`
	Clusters    int     `yaml:"clusters" min:"0" fixed:"eval" help:"skills to induce; 0 is the square root of half the episodes" v1:""`
	SkillRounds int     `yaml:"skill_rounds" default:"5" min:"1" max:"1000" fixed:"eval" help:"most versions of a skill that are scored" v1:""`
	Epsilon     float64 `yaml:"epsilon" default:"0.01" min:"0" max:"2" fixed:"eval" help:"a skill is finished when a rewrite adds less to its PEMS" v1:""`
}
