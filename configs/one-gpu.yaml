# The AtomMem paper's set-up on a single card, with a LoRA in place of full
# weights. Qwen3-8B fits 80 GB, and Qwen3-1.7B fits 24 GB. For another model or
# card, `grpo train --dry-run --gpus 1 --gpu-memory GB` says whether it fits.

preset: atommem

policy:
  concurrency: 64             # about what one card's cache holds at once

rollout:
  groups_per_batch: 4         # the paper's 16 would take one card four times as long

trainer:
  lora_rank: 32
  lora_learning_rate: 1.0e-05 # ten times that of full weights; learning_rate has no effect here
