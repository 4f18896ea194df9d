# The settings of the AtomMem paper (arXiv 2601.08323v3), for Qwen3-8B with
# Qwen3-Embedding-0.6B. The prompts and their order are this project's own.

tasks:
  documents: 200              # about 28K tokens; the paper also tests on 800
  min_questions: 1
  max_questions: 10

env:
  dialect: paper
  chunk_tokens: 4096
  top_k: 6
  # Qwen3-Embedding expects an instruction in this form before a query.
  query_instruction: "Instruct: Find the saved notes that help to answer the query\nQuery:"

policy:
  thinking: on                # the paper does not say; the authors' script leaves it on

launch:
  embedder: Qwen/Qwen3-Embedding-0.6B

sampling:
  temperature: 0.7            # a vLLM of your own needs --logprobs-mode processed_logprobs
  top_p: 1
  top_k: 0

reward:
  metric: em
  advantage: mean             # not divided by the deviation

rollout:
  group_size: 16
  groups_per_batch: 16

eval:
  temperature: 0.7

train:
  placement: colocated        # on-policy, with the servers and the trainer on every GPU

trainer:
  device: cuda                # training without a GPU is refused
  learning_rate: 1.0e-06      # full weights
  clip_low: 0.2
  clip_high: 0.28
  kl_coef: 0
  entropy_coef: 0
