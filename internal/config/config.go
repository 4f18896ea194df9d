// Package config reads settings from presets, files, the environment and
// flags. configs/default/ holds the default and the meaning of each key.
package config

import (
	"time"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/trainer_bridge"
)

// Config is every setting. A field's tags give its key and what it accepts:
// `in` lists the choices; `min`, `above`, `max` and `below` bound a number;
// `place` marks a path or an address, as places.go describes.
type Config struct {
	Seed     int64    `yaml:"seed"`
	Tasks    Tasks    `yaml:"tasks"`
	Env      Env      `yaml:"env"`
	Policy   Policy   `yaml:"policy"`
	Sampling Sampling `yaml:"sampling"`
	Embedder Embedder `yaml:"embedder"`
	Judge    Judge    `yaml:"judge"`
	Reward   Reward   `yaml:"reward"`
	Rollout  Rollout  `yaml:"rollout"`
	Train    Train    `yaml:"train"`
	Trainer  Trainer  `yaml:"trainer"`
	Eval     Eval     `yaml:"eval"`
	Systems  Systems  `yaml:"systems"`
	Fleet    Fleet    `yaml:"fleet"`
	Serve    Serve    `yaml:"serve"`
	Web      Web      `yaml:"web"`
}

type Tasks struct {
	Files                 []string `yaml:"files" place:"path"`
	Shuffle               bool     `yaml:"shuffle"`
	Documents             int      `yaml:"documents" min:"1"`
	MinQuestions          int      `yaml:"min_questions" min:"1"`
	MaxQuestions          int      `yaml:"max_questions" min:"1"`
	Limit                 int      `yaml:"limit" min:"0"`
	ConversationQuestions int      `yaml:"conversation_questions" min:"0"`
}

type Env struct {
	env.Config `yaml:",inline"`
	Templates  string `yaml:"templates" place:"path"`
	Prompts    string `yaml:"prompts" in:"full short"`
}

// The values of policy.api.
const (
	APITokens = "tokens"
	APIChat   = "chat"
)

type Policy struct {
	URLs          []string      `yaml:"urls" place:"address"`
	Model         string        `yaml:"model" place:"name"`
	API           string        `yaml:"api" in:"tokens chat"`
	Tokenizer     string        `yaml:"tokenizer" place:"path"`
	ChatTemplate  string        `yaml:"chat_template" place:"path"`
	Thinking      string        `yaml:"thinking" in:"on off auto"`
	StopTokenIDs  []int32       `yaml:"stop_token_ids" min:"0"`
	ContextTokens int           `yaml:"context_tokens" min:"0"`
	Concurrency   int           `yaml:"concurrency" min:"1" max:"1000000"`
	Timeout       time.Duration `yaml:"timeout"`
	Attempts      int           `yaml:"attempts" min:"1"`
	StallTimeout  time.Duration `yaml:"stall_timeout"`
}

// Sampling converts to [trainer_bridge.Sampling]. The bounds are vLLM's.
type Sampling struct {
	Temperature       float64 `yaml:"temperature" min:"0" max:"2"`
	TopP              float64 `yaml:"top_p" above:"0" max:"1"`
	TopK              int     `yaml:"top_k" min:"0"`
	MinP              float64 `yaml:"min_p" min:"0" max:"1"`
	RepetitionPenalty float64 `yaml:"repetition_penalty" above:"0"`
	PresencePenalty   float64 `yaml:"presence_penalty" min:"-2" max:"2"`
	FrequencyPenalty  float64 `yaml:"frequency_penalty" min:"-2" max:"2"`
	MaxTokens         int     `yaml:"max_tokens" min:"1"`
}

var _ = trainer_bridge.Sampling(Sampling{})

type Embedder struct {
	URL         string        `yaml:"url" place:"address"`
	Model       string        `yaml:"model" place:"name"`
	Truncate    bool          `yaml:"truncate"`
	BatchSize   int           `yaml:"batch_size" min:"1" max:"1024"`
	Concurrency int           `yaml:"concurrency" min:"1" max:"4096"`
	CacheMB     int           `yaml:"cache_mb" min:"1"`
	Timeout     time.Duration `yaml:"timeout"`
	Attempts    int           `yaml:"attempts" min:"1"`
}

type Judge struct {
	URL         string        `yaml:"url" place:"address"`
	Model       string        `yaml:"model"`
	Concurrency int           `yaml:"concurrency" min:"1"`
	Timeout     time.Duration `yaml:"timeout"`
	Attempts    int           `yaml:"attempts" min:"1"`
}

type Reward struct {
	Metric    reward.Metric   `yaml:"metric" in:"em f1 judge"`
	Advantage reward.Baseline `yaml:"advantage" in:"mean std leave-one-out"`
}

type Rollout struct {
	Groups            int           `yaml:"groups" min:"0"`
	GroupSize         int           `yaml:"group_size" min:"2" max:"65536"`
	GroupsPerBatch    int           `yaml:"groups_per_batch" min:"1"`
	MemberAttempts    int           `yaml:"member_attempts" min:"1"`
	TrajectoryTimeout time.Duration `yaml:"trajectory_timeout"`
	OutageTimeout     time.Duration `yaml:"outage_timeout"`
	MaxFailures       int           `yaml:"max_failures" min:"1"`
	Metrics           string        `yaml:"metrics" place:"address"`
}
