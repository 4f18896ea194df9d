package config

import "time"

// MemForest is the settings of that memory system.
type MemForest struct {
	CellTurns    int           `yaml:"cell_turns" min:"1" max:"1000"`
	CellChars    int           `yaml:"cell_chars" min:"16" max:"1000000"`
	CellGap      time.Duration `yaml:"cell_gap"`
	TopicPhrases []string      `yaml:"topic_phrases"`
	CellFacts    int           `yaml:"cell_facts" min:"1" max:"1000"`
	SameFact     float64       `yaml:"same_fact" min:"0" max:"1"`

	SessionFanout int `yaml:"session_fanout" min:"3" max:"1000"`
	EntityFanout  int `yaml:"entity_fanout" min:"3" max:"1000"`
	SceneFanout   int `yaml:"scene_fanout" min:"3" max:"1000"`
	SummaryWords  int `yaml:"summary_words" min:"1" max:"100000"`
	EntityWords   int `yaml:"entity_words" min:"1" max:"100000"`
	Concurrency   int `yaml:"concurrency" min:"1" max:"100000"`

	Trees    int `yaml:"trees" min:"1" max:"100000"`
	Beam     int `yaml:"beam" min:"1" max:"100000"`
	EmbBeam  int `yaml:"emb_beam" min:"1" max:"100000"`
	EmbFacts int `yaml:"emb_facts" min:"1" max:"100000"`
}
