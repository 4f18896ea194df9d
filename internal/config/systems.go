package config

import (
	"time"

	"github.com/memroll/memroll/internal/inference/retrieval"
	"github.com/memroll/memroll/internal/memory/fluxmem"
	"github.com/memroll/memroll/internal/memory/memforest"
)

// Systems is the section systems.
type Systems struct {
	TopK            int  `yaml:"top_k" default:"10" min:"1" max:"100000" help:"units that rag, each round of rag2, and http retrieve" v1:""`
	DenseTopK       int  `yaml:"dense_top_k" default:"6" min:"1" max:"100000" help:"whole documents that rag-dense retrieves" v1:""`
	ChunkChars      int  `yaml:"chunk_chars" default:"1024" min:"16" max:"1000000" help:"rag packs a session's turns into chunks of about this size" v1:""`
	SummaryTokens   int  `yaml:"summary_tokens" default:"1024" min:"1" max:"1000000" help:"in memagent's summary" v1:""`
	RecordTokens    int  `yaml:"record_tokens" default:"512" min:"1" max:"1000000" help:"that +recursive keeps of one question and its evidence" v1:""`
	RandomRetrieval bool `yaml:"random_retrieval" help:"a control: every search returns a seeded random choice" v1:""`

	Calls    Calls                      `yaml:"calls" fixed:"eval memory" help:"How memforest and fluxmem extract, summarise, rank and verify."`
	Reranker retrieval.RerankerSettings `yaml:"reranker" fixed:"no"`
	Answerer Answerer                   `yaml:"answerer" help:"A fixed second model that answers from each system's units."`
	HTTP     Adapter                    `yaml:"http" fixed:"no" help:"An outside system, behind the adapter protocol."`

	FluxMem   fluxmem.Settings   `yaml:"fluxmem" fixed:"eval memory"`
	MemForest memforest.Settings `yaml:"memforest" fixed:"eval memory"`
}

// Calls is how the policy is asked to do a system's bookkeeping, such as
// extracting facts. Nothing under sampling applies to those calls.
type Calls struct {
	Temperature float64 `yaml:"temperature" min:"0" max:"2" help:"an unusable reply is retried at 0.7 or more" v1:""`
	MaxTokens   int     `yaml:"max_tokens" default:"4096" min:"1" max:"1000000" help:"in one reply, with its thinking" v1:""`
	Thinking    string  `yaml:"thinking" default:"off" in:"on off auto" help:"with thinking, no schema is sent" v1:""`
	Schema      string  `yaml:"schema" default:"auto" in:"auto off" help:"auto holds JSON replies to a schema, where the server can" v1:""`
}

// Answerer is a second model that answers from each system's units. Its
// time limits and concurrency are the policy's.
type Answerer struct {
	URL         string  `yaml:"url" kind:"address" fixed:"no" help:"with none, the policy answers" v1:""`
	Model       string  `yaml:"model" fixed:"no" help:"empty is the one served" v1:""`
	API         string  `yaml:"api" default:"chat" in:"tokens chat" help:"as policy.api" v1:""`
	Tokenizer   string  `yaml:"tokenizer" kind:"path" fixed:"no" help:"as policy.tokenizer" v1:""`
	Temperature float64 `yaml:"temperature" min:"0" max:"2" help:"0 is greedy" v1:""`
	MaxTokens   int     `yaml:"max_tokens" default:"4096" min:"1" max:"1000000" help:"in one reply" v1:""`
	Thinking    string  `yaml:"thinking" default:"auto" in:"on off auto" help:"as policy.thinking" v1:""`
}

// Adapter is the server of an outside memory system.
type Adapter struct {
	URL         string        `yaml:"url" kind:"address" help:"its server" v1:""`
	Concurrency int           `yaml:"concurrency" default:"16" min:"1" help:"requests in flight" v1:""`
	Timeout     time.Duration `yaml:"timeout" default:"30m" help:"for one attempt, which may ingest a whole task" v1:""`
	Attempts    int           `yaml:"attempts" default:"3" min:"1" help:"at one request" v1:""`
}
