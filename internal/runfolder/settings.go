package runfolder

// TrainerSettings is the section trainer, which memroll-trainer reads from the folder's config.yaml.
type TrainerSettings struct {
	Model                 string  `yaml:"model" kind:"path" fixed:"train" help:"starting weights, as a folder or hub id; empty is the served model's" v1:""`
	Device                string  `yaml:"device" default:"auto" in:"auto cpu cuda" help:"auto takes a GPU if there is one"`
	Precision             string  `yaml:"precision" default:"auto" in:"auto bf16 fp32" help:"of the computation; auto is bf16 on a GPU; master weights are fp32"`
	Processes             int     `yaml:"processes" min:"0" help:"more than 1 shards the model with FSDP; 0 is the plan's choice"`
	Threads               int     `yaml:"threads" min:"0" help:"CPU threads; 0 leaves PyTorch's choice"`
	Offload               bool    `yaml:"offload" help:"leave the GPU between batches; the colocated placement turns it on"`
	LearningRate          float64 `yaml:"learning_rate" default:"1e-6" above:"0" help:"for full weights"`
	LoRARank              int     `yaml:"lora_rank" min:"0" fixed:"train" help:"0 trains full weights" v1:""`
	LoRAAlpha             float64 `yaml:"lora_alpha" default:"32" above:"0" fixed:"train" help:"scales the adapter" v1:""`
	LoRALearningRate      float64 `yaml:"lora_learning_rate" default:"1e-5" above:"0" help:"for an adapter"`
	AdamBeta1             float64 `yaml:"adam_beta1" default:"0.9" min:"0" below:"1" help:"AdamW's first decay rate"`
	AdamBeta2             float64 `yaml:"adam_beta2" default:"0.999" min:"0" below:"1" help:"AdamW's second decay rate"`
	WeightDecay           float64 `yaml:"weight_decay" min:"0" help:"AdamW's"`
	WarmupBatches         int     `yaml:"warmup_batches" min:"0" help:"over which the learning rate rises"`
	MaxGradNorm           float64 `yaml:"max_grad_norm" default:"1" min:"0" help:"clip the gradient to this"`
	ClipLow               float64 `yaml:"clip_low" default:"0.2" min:"0" below:"1" help:"how far the ratio may fall below 1, with several updates per batch"`
	ClipHigh              float64 `yaml:"clip_high" default:"0.28" min:"0" help:"how far it may rise above 1"`
	ImportanceCap         float64 `yaml:"importance_cap" default:"2" min:"1" help:"on the weight that corrects for stale samples"`
	MaxLogprobGap         float64 `yaml:"max_logprob_gap" default:"0.15" min:"0" help:"stop if the sampler's and trainer's logprobs differ by more, in nats a token; 0 never stops"`
	KLCoef                float64 `yaml:"kl_coef" min:"0" help:"towards the starting model"`
	EntropyCoef           float64 `yaml:"entropy_coef" min:"0" help:"weight of the entropy bonus"`
	UpdatesPerBatch       int     `yaml:"updates_per_batch" default:"1" min:"1" help:"optimizer steps on each batch"`
	MicroBatchTokens      int     `yaml:"micro_batch_tokens" min:"0" help:"in one forward pass, which changes memory and not the result; 0 is the plan's choice"`
	GradientCheckpointing bool    `yaml:"gradient_checkpointing" default:"true" help:"recompute activations to save memory"`
	SharePrefixes         bool    `yaml:"share_prefixes" default:"true" help:"compute a prefix that members share once"`
	ShuffleAdvantages     bool    `yaml:"shuffle_advantages" help:"a control, under which nothing should be learnt"`
	OptimizerEvery        int     `yaml:"optimizer_every" default:"10" min:"1" help:"batches between saves of the optimizer; a crash replays those since"`
	KeepLast              int     `yaml:"keep_last" default:"3" min:"1" help:"checkpoints; the best on held-out tasks is kept too"`
	KeepEvery             int     `yaml:"keep_every" min:"0" help:"also keep every Nth; 0 is off"`
}
