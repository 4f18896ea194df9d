package embed

import "time"

// Settings is the section embedder.
type Settings struct {
	URL         string        `yaml:"url" kind:"address" help:"with none, the built-in lexical embedder serves"`
	Model       string        `yaml:"model" kind:"name" fixed:"run" help:"empty is the one served" v1:""`
	Truncate    bool          `yaml:"truncate" default:"true" fixed:"run eval checkpoint memory" help:"let the server cut a text that is too long" v1:""`
	BatchSize   int           `yaml:"batch_size" default:"256" min:"1" max:"1024" help:"most texts in a request"`
	Concurrency int           `yaml:"concurrency" default:"8" min:"1" max:"4096" help:"requests in flight"`
	CacheMB     int           `yaml:"cache_mb" default:"64" min:"1" help:"of vectors for repeated texts"`
	Timeout     time.Duration `yaml:"timeout" default:"2m" help:"for one attempt"`
	Attempts    int           `yaml:"attempts" default:"5" min:"1" help:"at one request"`
}
