# The settings of the AtomMem authors' training script (RUCBM/AtomMem at
# 7b50580), which differ from the paper's. Their AtomMem-8B checkpoint speaks
# this dialect. Point env.templates at its prompts to match it further.

preset: atommem

env:
  dialect: released
  layout: chunk-last          # the members of a group share almost no prefix
  chunk_tokens: 4000
  chunk_overlap: 100

sampling:
  temperature: 1
  top_p: 0.99                 # any filter turns the trainer's importance weights off

rollout:
  group_size: 8
  groups_per_batch: 8

eval:
  temperature: 0              # greedy, as their validation; their test script samples at 0.6

trainer:
  kl_coef: 0.001
  warmup_batches: 20
  keep_every: 10
