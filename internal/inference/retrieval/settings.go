package retrieval

import "time"

// RerankerSettings is the section systems.reranker.
type RerankerSettings struct {
	URL         string        `yaml:"url" kind:"address" help:"a server with vLLM's /rerank route; with none, ranks are fused" v1:""`
	Model       string        `yaml:"model" help:"empty is the one served" v1:""`
	Concurrency int           `yaml:"concurrency" default:"32" min:"1" help:"requests in flight" v1:""`
	Timeout     time.Duration `yaml:"timeout" default:"2m" help:"for one attempt" v1:""`
	Attempts    int           `yaml:"attempts" default:"5" min:"1" help:"at one request" v1:""`
}
