package config

import "time"

// The values of train.placement.
const (
	Separate  = "separate"
	Colocated = "colocated"
)

// Train is the closed loop's own settings.
type Train struct {
	Batches        int           `yaml:"batches" min:"0"`
	Placement      string        `yaml:"placement" in:"separate colocated"`
	MaxStaleness   int           `yaml:"max_staleness" min:"0"`
	Refill         int           `yaml:"refill" min:"0"`
	MaxNoSignal    int           `yaml:"max_no_signal" min:"0"`
	StartTrainer   bool          `yaml:"start_trainer"`
	TrainerTimeout time.Duration `yaml:"trainer_timeout"`
	LoadTimeout    time.Duration `yaml:"load_timeout"`
	ServerFolder   string        `yaml:"server_folder" place:"remote"`
	ServerArgs     []string      `yaml:"server_args" place:"name"`
}

// Trainer is read by memroll-trainer, from the run folder's config.yaml.
type Trainer struct {
	Model                 string  `yaml:"model" place:"path"`
	Device                string  `yaml:"device" in:"auto cpu cuda"`
	Precision             string  `yaml:"precision" in:"auto bf16 fp32"`
	Processes             int     `yaml:"processes" min:"1"`
	Threads               int     `yaml:"threads" min:"0"`
	Offload               bool    `yaml:"offload"`
	LearningRate          float64 `yaml:"learning_rate" above:"0"`
	LoRARank              int     `yaml:"lora_rank" min:"0"`
	LoRAAlpha             float64 `yaml:"lora_alpha" above:"0"`
	LoRALearningRate      float64 `yaml:"lora_learning_rate" above:"0"`
	AdamBeta1             float64 `yaml:"adam_beta1" min:"0" below:"1"`
	AdamBeta2             float64 `yaml:"adam_beta2" min:"0" below:"1"`
	WeightDecay           float64 `yaml:"weight_decay" min:"0"`
	WarmupBatches         int     `yaml:"warmup_batches" min:"0"`
	MaxGradNorm           float64 `yaml:"max_grad_norm" min:"0"`
	ClipLow               float64 `yaml:"clip_low" min:"0" below:"1"`
	ClipHigh              float64 `yaml:"clip_high" min:"0"`
	ImportanceCap         float64 `yaml:"importance_cap" min:"1"`
	MaxLogprobGap         float64 `yaml:"max_logprob_gap" min:"0"`
	KLCoef                float64 `yaml:"kl_coef" min:"0"`
	EntropyCoef           float64 `yaml:"entropy_coef" min:"0"`
	UpdatesPerBatch       int     `yaml:"updates_per_batch" min:"1"`
	MicroBatchTokens      int     `yaml:"micro_batch_tokens" min:"1"`
	GradientCheckpointing bool    `yaml:"gradient_checkpointing"`
	SharePrefixes         bool    `yaml:"share_prefixes"`
	ShuffleAdvantages     bool    `yaml:"shuffle_advantages"`
	OptimizerEvery        int     `yaml:"optimizer_every" min:"1"`
	KeepLast              int     `yaml:"keep_last" min:"1"`
	KeepEvery             int     `yaml:"keep_every" min:"0"`
}
