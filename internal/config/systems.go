package config

import "time"

// Systems is the settings of the memory systems.
type Systems struct {
	TopK            int  `yaml:"top_k" min:"1" max:"100000"`
	DenseTopK       int  `yaml:"dense_top_k" min:"1" max:"100000"`
	ChunkChars      int  `yaml:"chunk_chars" min:"16" max:"1000000"`
	SummaryTokens   int  `yaml:"summary_tokens" min:"1" max:"1000000"`
	RecordTokens    int  `yaml:"record_tokens" min:"1" max:"1000000"`
	RandomRetrieval bool `yaml:"random_retrieval"`

	Calls    Calls    `yaml:"calls"`
	Reranker Reranker `yaml:"reranker"`
	Answerer Answerer `yaml:"answerer"`
	HTTP     Adapter  `yaml:"http"`

	MemForest MemForest `yaml:"memforest"`
	FluxMem   FluxMem   `yaml:"fluxmem"`
}

// MarshalYAML leaves out the secrets that an address may hold.
func (s Systems) MarshalYAML() (any, error) {
	type plain Systems
	s.Reranker.URL, s.Answerer.URL, s.HTTP.URL = withoutSecrets(s.Reranker.URL), withoutSecrets(s.Answerer.URL), withoutSecrets(s.HTTP.URL)
	return plain(s), nil
}

// Calls is how the policy is asked to do a system's bookkeeping, such as
// extracting facts. Nothing under sampling applies to those calls.
type Calls struct {
	Temperature float64 `yaml:"temperature" min:"0" max:"2"`
	MaxTokens   int     `yaml:"max_tokens" min:"1" max:"1000000"`
	Thinking    string  `yaml:"thinking" in:"on off auto"`
	Schema      string  `yaml:"schema" in:"auto off"`
}

type Reranker struct {
	URL         string        `yaml:"url" place:"address"`
	Model       string        `yaml:"model"`
	Concurrency int           `yaml:"concurrency" min:"1"`
	Timeout     time.Duration `yaml:"timeout"`
	Attempts    int           `yaml:"attempts" min:"1"`
}

// Answerer is a second model that answers from each system's units. Its
// time limits and concurrency are the policy's.
type Answerer struct {
	URL         string  `yaml:"url" place:"address"`
	Model       string  `yaml:"model"`
	API         string  `yaml:"api" in:"tokens chat"`
	Tokenizer   string  `yaml:"tokenizer" place:"path"`
	Temperature float64 `yaml:"temperature" min:"0" max:"2"`
	MaxTokens   int     `yaml:"max_tokens" min:"1" max:"1000000"`
	Thinking    string  `yaml:"thinking" in:"on off auto"`
}

// Adapter is the server of an outside memory system.
type Adapter struct {
	URL         string        `yaml:"url" place:"address"`
	Concurrency int           `yaml:"concurrency" min:"1"`
	Timeout     time.Duration `yaml:"timeout"`
	Attempts    int           `yaml:"attempts" min:"1"`
}
