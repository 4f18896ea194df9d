# The settings of `make quickstart TASK=game`. They name no environment: add --set env.module=…

env:
  templates: quickstart/game/templates  # prompts of a few words
  chunk_tokens: 16            # the longest observation
  top_k: 1                    # a Read shows one entry; of equal matches, the newest
  scratchpad_tokens: 16
  retrieved_tokens: 16
  query_tokens: 16
  extra_answer_tries: 1       # one search before each move

sampling:
  max_tokens: 40

rollout:
  group_size: 16
  groups_per_batch: 8

train:
  batches: 40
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
