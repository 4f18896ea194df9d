package memforest

import "time"

// Settings is the section systems.memforest. Those that are fixed only for an
// evaluation do not change what is built, so they share one saved forest.
type Settings struct {
	CellTurns    int           `yaml:"cell_turns" default:"2" min:"1" max:"1000" help:"turns that one call extracts facts from" v1:""`
	CellChars    int           `yaml:"cell_chars" default:"8000" min:"16" max:"1000000" help:"a cell ends sooner at this size; a longer turn is split" v1:""`
	CellGap      time.Duration `yaml:"cell_gap" default:"6h" help:"a longer pause ends a cell" v1:""`
	TopicPhrases []string      `yaml:"topic_phrases" help:"a turn with one of these begins a cell" v1:""`
	CellFacts    int           `yaml:"cell_facts" default:"15" min:"1" max:"1000" help:"the most from one cell" v1:""`
	SameFact     float64       `yaml:"same_fact" default:"0.93" min:"0" max:"1" help:"the cosine from which the model is asked whether two facts are one" v1:""`

	SessionFanout int `yaml:"session_fanout" default:"3" min:"3" max:"1000" help:"most children of a node in a session's tree" v1:""`
	EntityFanout  int `yaml:"entity_fanout" default:"8" min:"3" max:"1000" help:"the same for an entity" v1:""`
	SceneFanout   int `yaml:"scene_fanout" default:"10" min:"3" max:"1000" help:"the same for a scene" v1:""`
	SummaryWords  int `yaml:"summary_words" default:"200" min:"1" max:"100000" help:"asked for in a session's or scene's summary" v1:""`
	EntityWords   int `yaml:"entity_words" default:"250" min:"1" max:"100000" help:"asked for in an entity's summary" v1:""`
	Concurrency   int `yaml:"concurrency" default:"512" min:"1" max:"100000" fixed:"no" help:"calls in flight for one forest, within policy.concurrency" v1:""`

	Trees    int `yaml:"trees" default:"10" min:"1" max:"100000" fixed:"eval" help:"recalled for a question, besides the user's and a named speaker's" v1:""`
	Beam     int `yaml:"beam" default:"10" min:"1" max:"100000" fixed:"eval" help:"nodes that memforest keeps at each level" v1:""`
	EmbBeam  int `yaml:"emb_beam" default:"3" min:"1" max:"100000" fixed:"eval" help:"the same for memforest-emb" v1:""`
	EmbFacts int `yaml:"emb_facts" default:"20" min:"1" max:"100000" fixed:"eval" help:"most facts that memforest-emb answers from" v1:""`
}
