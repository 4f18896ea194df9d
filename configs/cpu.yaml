# Short tasks, prompts and replies, for a small model behind
# `memroll-trainer serve` on a CPU. A model of that size needs a warm start
# (`rollout data demos`) before it earns much reward.

tasks:
  documents: 10               # one HotpotQA record's own paragraphs
  max_questions: 1

env:
  prompts: short              # a few lines and a worked example
  chunk_tokens: 512
  top_k: 3
  scratchpad_tokens: 128
  retrieved_tokens: 256
  query_tokens: 32
  extra_answer_tries: 1

policy:
  thinking: off
  concurrency: 16

launch:
  server: local

sampling:
  max_tokens: 64

rollout:
  groups_per_batch: 2

trainer:
  lora_rank: 8
  micro_batch_tokens: 4096
