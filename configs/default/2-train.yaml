train:                        # the loop of `grpo train`
  batches: 0
  placement: separate         # separate | colocated (the servers sleep while the trainer has their GPUs)
  max_staleness: 0            # batches that the rollouts may run ahead of the trainer; separate only
  refill: 0                   # most groups with no signal that a batch replaces with new tasks
  max_no_signal: 80           # stop after this many groups in a row with no signal; 0 never stops
  start_trainer: true         # false waits for a `memroll-trainer train DIR` started elsewhere
  trainer_timeout: 10m        # end the run when the trainer makes no progress for this long
  load_timeout: 10m           # for each call that loads weights into a server, wakes it or puts it to sleep
  server_folder: ""           # the run folder's path on the policy's servers, if it differs there
  server_args: []             # for the local server, which is started when policy.urls is empty

trainer:                      # read by memroll-trainer
  model: ""                   # starting weights, as a folder or hub id; default: the served model's
  device: auto                # auto | cpu | cuda
  precision: auto             # of the computation: auto (bf16 on a GPU) | bf16 | fp32; master weights are fp32
  processes: 1                # more than 1 shards the model with FSDP
  threads: 0                  # CPU threads; 0 leaves PyTorch's choice
  offload: false              # leave the GPU between batches; the colocated placement turns it on
  learning_rate: 1.0e-06      # for full weights
  lora_rank: 0                # 0 trains full weights
  lora_alpha: 32
  lora_learning_rate: 1.0e-05
  adam_beta1: 0.9
  adam_beta2: 0.999
  weight_decay: 0
  warmup_batches: 0
  max_grad_norm: 1
  clip_low: 0.2               # the ratio is clipped to 1 - clip_low and 1 + clip_high,
  clip_high: 0.28             # which acts only with several updates per batch
  importance_cap: 2           # on the weight that corrects for stale samples
  max_logprob_gap: 0.15       # stop if the sampler's logprobs are further from the trainer's, in nats a token; 0 never stops
  kl_coef: 0                  # towards the starting model
  entropy_coef: 0
  updates_per_batch: 1
  micro_batch_tokens: 16384   # in one forward pass; it changes memory, not the result
  gradient_checkpointing: true
  share_prefixes: true        # compute a prefix that members share once
  shuffle_advantages: false   # a control experiment, under which nothing should be learnt
  optimizer_every: 10         # batches between saves of the optimizer; a crash replays those since
  keep_last: 3                # checkpoints; the best on held-out tasks is kept too
  keep_every: 0               # also keep every Nth; 0 is off
