# The settings of `make quickstart`: a model of 100,000 parameters on a CPU.
# `rollout config` lists every setting and its default.

env:
  templates: quickstart/templates  # prompts of a few words
  chunk_documents: 1          # one fact a step, so only memory can carry it to the question
  top_k: 1                    # a Read shows one entry; of equal matches, the newest
  scratchpad_tokens: 16
  retrieved_tokens: 16
  query_tokens: 16
  extra_answer_tries: 2

sampling:
  max_tokens: 32

rollout:
  group_size: 16
  groups_per_batch: 8

train:
  batches: 60
  server_args: [--device=cpu, --threads=1, --kv-cache-gb=0.1]

trainer:
  device: cpu
  threads: 1
  learning_rate: 5.0e-04      # a model this small takes large steps,
  adam_beta1: 0.5             # and its gradients go stale within a few of them
  adam_beta2: 0.98
  gradient_checkpointing: false
  keep_every: 10

eval:
  temperature: 1              # as in training: greedy decoding would understate the warm start
  every: 10
