// Package systems has the table of memory systems, and builds one by name with
// its wrappers. It knows no system but by its factory, and connects to no server.
//
// Package memsys says how a system is driven, and package factory how one is added.
package systems

import (
	"github.com/memroll/memroll/internal/inference/retrieval"
	"github.com/memroll/memroll/internal/memory/adapter"
	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/crud"
	"github.com/memroll/memroll/internal/memory/fluxmem"
	"github.com/memroll/memroll/internal/memory/fullcontext"
	"github.com/memroll/memroll/internal/memory/memforest"
	"github.com/memroll/memroll/internal/memory/rag"
)

// Table has a line for each package of systems. A field is the package's
// settings, which implement [factory.Provider], and its key is their section
// under systems. Those of a system that saves a file are fixed:"eval memory".
type Table struct {
	CRUD        crud.Settings        `yaml:",inline"`
	RAG         rag.Settings         `yaml:",inline"`
	FullContext fullcontext.Settings `yaml:",inline"`
	HTTP        adapter.Settings     `yaml:"http" fixed:"no" help:"An outside system, behind the adapter protocol."`
	FluxMem     fluxmem.Settings     `yaml:"fluxmem" fixed:"eval memory"`
	MemForest   memforest.Settings   `yaml:"memforest" fixed:"eval memory"`
}

// Settings is the section systems.
type Settings struct {
	TopK            int  `yaml:"top_k" default:"10" min:"1" max:"100000" help:"units that rag, each round of rag2, and http retrieve" v1:""`
	RecordTokens    int  `yaml:"record_tokens" default:"512" min:"1" max:"1000000" help:"that +recursive keeps of one question and its evidence" v1:""`
	RandomRetrieval bool `yaml:"random_retrieval" help:"a control: every search returns a seeded random choice" v1:""`

	Table `yaml:",inline"`

	Calls    ask.Settings               `yaml:"calls" fixed:"eval memory" help:"How memforest and fluxmem extract, summarise, rank and verify."`
	Reranker retrieval.RerankerSettings `yaml:"reranker" fixed:"no"`
	Answerer Answerer                   `yaml:"answerer" help:"A fixed second model that answers from each system's units, or under reward.phase=read writes a group's answering steps."`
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
