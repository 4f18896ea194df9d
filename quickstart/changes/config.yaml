# The settings of `make quickstart TASK=changes`. Its curriculum is in task.sh.

env:
  templates: quickstart/templates  # prompts of a few words
  questions: after            # so the policy must keep every fact
  drop: [scratchpad]
  chunk_documents: 1
  capacity: 3                 # with more room, storing every chunk would do
  top_k: 1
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
  max_no_signal: 0            # a policy that makes no more mistakes has not failed
  server_args: [--device=cpu, --threads=1, --kv-cache-gb=0.1]

trainer:
  device: cpu
  threads: 1
  learning_rate: 1.0e-03      # a model this small takes large steps,
  adam_beta1: 0.5             # and its gradients go stale within a few of them
  adam_beta2: 0.98
  gradient_checkpointing: false
  keep_every: 10

eval:
  temperature: 1              # as in training: greedy decoding would understate the warm start
  every: 5
