# The settings of `make real-text`: SmolLM2-135M-Instruct on HotpotQA, on a CPU.
preset: cpu

env:
  chunk_documents: 1          # a paragraph is a chunk, so only memory joins the two hops
  query_tokens: 48

sampling:
  max_tokens: 160             # a query and two sentences

trainer:
  device: cpu
  lora_learning_rate: 1.0e-04
  micro_batch_tokens: 2048
  gradient_checkpointing: false
  optimizer_every: 1

eval:
  temperature: 0
